// The requests that find out why one workload is not healthy. They only read, and never read logs.
import type { KubeApi, ListQuery, LiveObject, ObjectAddress, ResourceType } from '../../kube/api.js';
import { CLAIMS, CORE_EVENTS, PODS, REPLICA_SETS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { type Cause, compareCauses, isDue } from './cause.js';
import { type SeenEvent, readEvent } from './events.js';
import { claimNamesOf, isBound } from './pods/claims.js';
import { type ClaimFacts, isScheduled } from './pods/pod-facts.js';
import { Survey, type Suspect } from './survey.js';
import { isCustom, isOwnedBy, mayHaveReplicaSets, newestFirst, podSelectorOf, revisionOf } from './workload.js';

const MOST_CLAIMS = 8;

/** A live object that may have pods. */
export interface WorkloadRef {
  readonly address: ObjectAddress;
  readonly uid: string | undefined;
}

export interface Finding {
  /** The cause to report comes first, if it is due. */
  readonly causes: readonly Cause[];
  /** Whether the workload has any pod. */
  readonly hasPods: boolean;
  /** How many pods were listed, as a measure of the cost. */
  readonly listed: number;
  /** In a workload with more than a page of pods, the one that had the cause. The next lookup tries it first. */
  readonly culprit?: string;
  /** What the agent was not allowed to do, as in "list events". */
  readonly missingRight?: string;
}

export interface LookupParts {
  readonly kube: Pick<KubeApi, 'get' | 'list'>;
  readonly now: () => number;
  /** Resolves when another request may be sent. */
  readonly pace: () => Promise<void>;
  readonly signal: AbortSignal;
}

/** What earlier lookups found. */
export interface Leads {
  readonly reported?: string;
  readonly culprit?: string;
}

export class Lookup {
  #missingRight: string | undefined;
  #listed = 0;
  #isLarge = false;

  constructor(
    private readonly parts: LookupParts,
    private readonly ref: WorkloadRef,
    private readonly leads: Leads = {},
  ) {}

  /** Undefined if the workload is gone, or is a custom kind that selects no pods. */
  async run(): Promise<Finding | undefined> {
    const { kube, pace, signal, now } = this.parts;
    await pace();
    const workload = await kube.get(this.ref.address, signal);
    if (!workload || workload.metadata.uid !== this.ref.uid) return undefined;
    const survey = await this.#survey(workload);
    if (!survey) return undefined;

    const causes: Cause[] = [];
    for (const suspect of survey.suspects) {
      const cause = await this.#examine(suspect, survey);
      if (cause && !(isCustom(workload) && cause.reason === 'PodsStuck')) causes.push(cause);
    }
    const missing = await this.#causeOfMissingPods(workload, survey);
    if (missing) causes.push(missing);
    return {
      causes: causes.sort((a, b) => compareCauses(a, b, now())),
      hasPods: survey.pods > 0,
      listed: this.#listed,
      culprit: this.#isLarge ? survey.suspects.find(({ cause }) => isDue(cause, now()))?.pod.metadata.name : undefined,
      missingRight: this.#missingRight,
    };
  }

  /** Unless all pods have been listed, only the workload's own conditions can show that some are missing. */
  async #causeOfMissingPods(workload: LiveObject, survey: Survey): Promise<Cause | undefined> {
    const isComplete = this.#missingRight !== 'list pods' && !(this.#isLarge && survey.isConclusive);
    const events = isComplete && survey.needsWorkloadEvents ? await this.#eventsOf(workload) : [];
    const cause = survey.causeOfMissingPods(events);
    return isComplete || cause?.reason !== 'PodsStuck' ? cause : undefined;
  }

  async #survey(workload: LiveObject): Promise<Survey | undefined> {
    const begin = (): Survey => new Survey(workload, this.parts.now(), this.leads.reported);
    if (workload.kind === 'Pod' && !isCustom(workload)) {
      const survey = begin();
      survey.add(workload, 'Newest');
      return survey;
    }
    const labelSelector = podSelectorOf(workload);
    if (labelSelector === undefined) return undefined;
    const replicaSets = mayHaveReplicaSets(workload) ? await this.#replicaSetsOf(workload, labelSelector) : [];
    const scan = async (fieldSelector?: string): Promise<Survey> => {
      const survey = begin();
      await this.#list({ type: PODS, labelSelector, fieldSelector }, (pods, isLast) => {
        for (const pod of pods) {
          const revision = revisionOf(pod, workload, replicaSets);
          if (revision) survey.add(pod, revision);
        }
        this.#listed += pods.length;
        this.#isLarge ||= !isLast;
        return !survey.isConclusive;
      });
      return survey;
    };
    const { culprit } = this.leads;
    const shortcut = culprit === undefined ? undefined : await scan(`metadata.name=${culprit}`);
    this.#isLarge = shortcut?.isConclusive ?? false;
    return this.#isLarge ? shortcut : scan();
  }

  async #replicaSetsOf({ metadata }: LiveObject, labelSelector: string): Promise<string[] | undefined> {
    const own: LiveObject[] = [];
    const isListed = await this.#list({ type: REPLICA_SETS, labelSelector, metadataOnly: true }, (items) => {
      own.push(...items.filter((item) => isOwnedBy(item, metadata.uid)));
      return true;
    });
    return isListed ? newestFirst(own).map((replicaSet) => replicaSet.metadata.uid) : undefined;
  }

  async #examine(suspect: Suspect, survey: Survey): Promise<Cause | undefined> {
    const { pod, cause } = suspect;
    const events = cause.needsEvents ? await this.#eventsOf(pod) : [];
    const claims: ClaimFacts[] = [];
    for (const name of isScheduled(pod) ? [] : claimNamesOf(pod).slice(0, MOST_CLAIMS)) {
      await this.parts.pace();
      const address = { type: CLAIMS, namespace: this.ref.address.namespace, name };
      const isRead = await this.#ifAllowed('get', CLAIMS, async () => {
        const object = await this.parts.kube.get(address, this.parts.signal);
        claims.push({ name, object, events: object && !isBound(object) ? await this.#eventsOf(object) : [] });
      });
      if (!isRead) break;
    }
    return survey.causeOf(suspect, { events, claims });
  }

  /** By UID, so that none is about an earlier object of the same name. One page is plenty for one object. */
  async #eventsOf({ metadata }: LiveObject): Promise<SeenEvent[]> {
    const events: SeenEvent[] = [];
    await this.#list({ type: CORE_EVENTS, fieldSelector: `involvedObject.uid=${metadata.uid}` }, (items) => {
      events.push(...items.map(readEvent));
      return false;
    });
    return events;
  }

  /** Reads pages for as long as `take` returns true. False if the list is forbidden. */
  #list(query: ListQuery, take: (items: readonly LiveObject[], isLast: boolean) => boolean): Promise<boolean> {
    const { kube, pace, signal } = this.parts;
    return this.#ifAllowed('list', query.type, async () => {
      await pace();
      for await (const { items, hasMore } of kube.list({ ...query, namespace: this.ref.address.namespace }, signal)) {
        if (!take(items, !hasMore) || !hasMore) break;
        await pace();
      }
    });
  }

  async #ifAllowed(verb: string, { plural }: ResourceType, request: () => Promise<void>): Promise<boolean> {
    try {
      await request();
      return true;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      // Without ReplicaSets, names tell which pods a Deployment owns.
      if (plural !== REPLICA_SETS.plural) this.#missingRight ??= `${verb} ${plural}`;
      return false;
    }
  }
}
