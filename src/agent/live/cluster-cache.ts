import { type ResourceKey, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { sameJson } from '../../base/json.js';
import type { KubeApi, LiveObject, ListQuery, ResourceType } from '../../kube/api.js';
import { AUTOSCALERS, JOBS, NAMESPACES } from '../../kube/builtin-types.js';
import { Informer, type InformerOptions } from '../../kube/informer.js';
import { waitAtMost } from '../../runtime/timeout.js';
import { Trigger } from '../../runtime/trigger.js';
import type { AgentOptions } from '../options.js';
import { scaledBy } from './autoscalers.js';
import { type CronRun, CronRunLog, type CronRuns, asCronRun } from './cron-runs.js';
import type { KindRules } from './kind-rules.js';
import { type Observation, isHeld, observeObject } from './observation.js';

export interface CacheListeners {
  changed(key: ResourceKey): void;
  /** The annotation `gitmada.io/hold` was added to a namespace, or removed from it. */
  namespaceChanged(name: string): void;
  /** A first list has ended, or has taken too long. */
  readonly loaded?: () => void;
}

/** How long a whole pass waits for the first lists of new informers. */
const PASS_WAIT_MS = 500;
/** How long the unchanged objects of a kind wait for its first list. Then they are read one by one until it ends. */
const LIST_WAIT_MS = 10_000;

/** After this many failures of a watch in a row (about 12 seconds), its objects are requeued to be read one by one. */
const STALE_AFTER_FAILURES = 7;

const CRON_JOBS = 'batch/v1/cronjobs';

const idOf = ({ apiVersion, plural }: ResourceType): string => `${apiVersion}/${plural}`;

/**
 * The informers of the agent. They say which objects have changed, and save a GET for each unchanged object. A write is
 * never based on the cache alone: the object is read from the API server first.
 */
export class ClusterCache {
  readonly #managed = new Map<string, Informer<Observation>>();
  readonly #contradicted = new WeakSet<Observation>();
  #holds: Informer<true> | undefined;
  #autoscalers: Informer<ResourceKey> | undefined;
  #jobs: Informer<CronRun> | undefined;
  readonly #runs = new CronRunLog();
  #scaled: Set<ResourceKey> | undefined;
  readonly #listing = new Set<object | undefined>();
  #starting: Promise<void>[] = [];

  constructor(
    private readonly kube: KubeApi,
    private readonly options: AgentOptions,
    private readonly rules: KindRules,
    private readonly listeners: CacheListeners,
  ) {}

  /** Watches the objects of these kinds that have the fleet label, and stops watching any other kinds. */
  async watchKinds(types: readonly ResourceType[], signal: AbortSignal): Promise<void> {
    const wanted = new Map(types.map((type) => [idOf(type), type]));
    for (const [id, informer] of this.#managed) {
      if (wanted.has(id)) continue;
      informer.stop();
      this.#managed.delete(id);
    }
    for (const [id, type] of wanted) {
      if (this.#managed.has(id)) continue;
      const project = (object: LiveObject): Observation => observeObject(object, this.rules.interpreter);
      const query = { type, labelSelector: LABELS.fleet };
      this.#managed.set(
        id,
        this.#startInformer(query, project, (key) => this.listeners.changed(key)),
      );
    }
    this.#watchRelatedKinds(wanted.has(CRON_JOBS));

    const listed = new Trigger(this.options.clock);
    void Promise.all(this.#starting.splice(0)).then(() => listed.fire());
    await listed.wait(PASS_WAIT_MS, signal);
  }

  /** Whether the first list of this kind, or of a kind that affects it, is still worth waiting for. */
  isListing(type: ResourceType): boolean {
    return this.#listing.has(this.#managed.get(idOf(type))) || this.isListingRelatedKinds;
  }

  get isListingRelatedKinds(): boolean {
    return [this.#holds, this.#autoscalers, this.#jobs].some((informer) => this.#listing.has(informer));
  }

  cached(type: ResourceType, key: ResourceKey): Observation | undefined {
    const informer = this.#managed.get(idOf(type));
    const copy = informer?.isSynced ? informer.values.get(key) : undefined;
    return copy && /* mutant: contradicted-by-a-read */ this.#contradicted.has(copy) ? undefined : copy;
  }

  /**
   * Compares the cached copy with a direct read. If they differ, the watch may have missed an event, and the copy is
   * not used.
   */
  checkAgainstRead(type: ResourceType, key: ResourceKey, read: Observation | undefined): void {
    const copy = this.#managed.get(idOf(type))?.values.get(key);
    if (!copy) return;
    if (sameJson(copy, read)) this.#contradicted.delete(copy);
    else this.#contradicted.add(copy);
  }

  isNamespaceHeld(key: ResourceKey): boolean {
    return this.#holds?.values.has(keyOf({ ...NAMESPACES, name: identityOf(key).namespace })) ?? false;
  }

  isAutoscaled(key: ResourceKey): boolean {
    return (this.#scaled ??= new Set(this.#autoscalers?.values.values())).has(key);
  }

  /** The Jobs of all the cluster's CronJobs, while the fleet has any. */
  get cronJobRuns(): ReadonlyMap<ResourceKey, CronRun> {
    return this.#jobs?.values ?? new Map<ResourceKey, CronRun>();
  }

  runsOf(cronJob: ResourceKey, uid: string | undefined): CronRuns {
    return this.#runs.of(cronJob, uid);
  }

  /** Stops all informers and empties the cache. The next `watchKinds` lists everything again. */
  stop(): void {
    for (const informer of [...this.#managed.values(), this.#holds, this.#autoscalers, this.#jobs]) informer?.stop();
    this.#managed.clear();
    this.#runs.clear();
    this.#holds = this.#autoscalers = this.#jobs = this.#scaled = undefined;
  }

  /** Watches objects that we may not manage but that affect ours: held namespaces, autoscalers, and CronJobs' Jobs. */
  #watchRelatedKinds(hasCronJobs: boolean): void {
    this.#holds ??= this.#startInformer(
      { type: NAMESPACES },
      (namespace) => isHeld(namespace) || undefined,
      (key) => this.listeners.namespaceChanged(identityOf(key).name),
    );
    this.#autoscalers ??= this.#startInformer({ type: AUTOSCALERS }, scaledBy, (_, now, before) => {
      if (now === before) return;
      this.#scaled = undefined;
      for (const key of [now, before]) if (key) this.listeners.changed(key);
    });
    if (hasCronJobs) {
      this.#jobs ??= this.#startInformer({ type: JOBS }, asCronRun, (_, now, before) => this.#noteRun(now, before));
    } else {
      this.#jobs?.stop();
      this.#jobs = undefined;
      this.#runs.clear();
    }
  }

  #noteRun(now: CronRun | undefined, before: CronRun | undefined): void {
    this.#runs.note(now, before);
    const owner = (now ?? before)?.owner;
    if (owner === undefined) return;
    const cronJobs = this.#managed.get(CRON_JOBS);
    const mayBeOurs = !cronJobs?.isSynced || cronJobs.values.has(owner);
    if ((now?.termination ?? before?.termination) || (mayBeOurs && !sameJson(now, before)))
      this.listeners.changed(owner);
  }

  #startInformer<Value>(
    query: ListQuery,
    project: InformerOptions<Value>['project'],
    onChange: InformerOptions<Value>['onChange'],
  ): Informer<Value> {
    const { clock, logger } = this.options;
    const onError = (err: unknown, failures: number): void => {
      logger.warn(
        { err, type: idOf(query.type) },
        "Cannot watch a resource type. Retrying. If this goes on, check the API server and the agent's RBAC",
      );
      if (failures === STALE_AFTER_FAILURES) for (const key of informer.values.keys()) this.listeners.changed(key);
    };
    const informer: Informer<Value> = new Informer({ kube: this.kube, clock, query, project, onChange, onError });
    this.#listing.add(informer);
    const listed = waitAtMost(LIST_WAIT_MS, clock, informer.started).then(() => {
      this.#listing.delete(informer);
      this.listeners.loaded?.();
    });
    this.#starting.push(listed);
    return informer;
  }
}
