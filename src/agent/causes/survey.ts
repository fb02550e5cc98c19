import { findCondition, isConditionTrue } from '../../kinds/status-fields.js';
import type { LiveObject } from '../../kube/api.js';
import { type Cause, MINUTE, SECOND, SETTLE_MS, compareCauses, isDue, messageIn, sentences, timeAt } from './cause.js';
import { type SeenEvent, latestEvent } from './events.js';
import { podCause } from './pods/pod-cause.js';
import { type PodFacts, hasEnded, lastTransitionOf, phaseOf } from './pods/pod-facts.js';
import { causeOfRefusal } from './refusals.js';
import {
  type Revision,
  blocksOnUnreadyPod,
  isCustom,
  isJob,
  isUnobserved,
  keepsEarlierPods,
  lastChangeOf,
  minReadyMs,
  patienceOf,
  wantedPods,
  createdAt,
} from './workload.js';

/** How many pods with different troubles are kept, and have their Events read. */
const MOST_SUSPECTS = 3;
/** A failed pod stays for days after it has been replaced. */
const FAILED_POD_MS = 5 * MINUTE;
/** How long a workload must stand still before a pod of an earlier revision is blamed, which is due to be replaced. */
const REPLACEMENT_MS = 30 * SECOND;
/** A controller retries a refused pod at least every 1,000 seconds. */
const REFUSAL_MS = 25 * MINUTE;

export interface Suspect {
  readonly pod: LiveObject;
  readonly revision: Revision;
  /** From the pod alone. */
  readonly cause: Cause;
}

/** Takes a workload's pods one at a time, and keeps only the few that may explain it. Does no I/O. */
export class Survey {
  #suspects: Suspect[] = [];
  #pods = 0;
  #livePods = 0;
  #newestPodAt = 0;
  #hasNewestTrouble = false;
  #isStopping = false;
  readonly #isFailedJob: boolean;

  /** `reported` is the message that is shown now. A pod that bears it out is always kept. */
  constructor(
    private readonly workload: LiveObject,
    private readonly now: number,
    private readonly reported = '',
  ) {
    this.#isFailedJob = isJob(workload) && isConditionTrue(workload.status, 'Failed');
  }

  get pods(): number {
    return this.#pods;
  }

  /** While a pod of the newest revision is not ready, the earlier ones do not matter: they may be what it fixes. */
  get suspects(): readonly Suspect[] {
    return this.#suspects.filter(({ revision }) => revision === 'Newest' || !this.#hasNewestTrouble);
  }

  /** Whether there is no need to read further pods of a large workload. */
  get isConclusive(): boolean {
    return this.#suspects.some(
      ({ revision, cause, pod }) =>
        revision === 'Newest' && isDue(cause, this.now) && (this.#isFailedJob || !hasEnded(pod)),
    );
  }

  add(pod: LiveObject, revision: Revision): void {
    const isTerminating = Boolean(pod.metadata.deletionTimestamp);
    this.#pods++;
    this.#livePods += Number(!hasEnded(pod) && !isTerminating);
    this.#isStopping ||= isTerminating && timeAt(pod.metadata, 'deletionTimestamp') > this.now;
    this.#newestPodAt = Math.max(this.#newestPodAt, createdAt(pod));
    const cause = this.#isHistory(pod, revision) ? undefined : podCause(this.factsOf(pod));
    if (!cause) return;
    this.#hasNewestTrouble ||= revision === 'Newest' && !hasEnded(pod);
    const sorted = [...this.#suspects, { pod, revision, cause }].sort((a, b) => this.#compare(a, b));
    const isFirstOfItsKind = (suspect: Suspect, index: number): boolean =>
      sorted.findIndex((other) => this.#groupOf(other) === this.#groupOf(suspect)) === index;
    this.#suspects = sorted.filter(isFirstOfItsKind).slice(0, MOST_SUSPECTS);
  }

  factsOf(pod: LiveObject): PodFacts {
    const { workload, now } = this;
    return { pod, events: [], claims: [], now, isBatch: isJob(workload), patienceMs: patienceOf(workload) };
  }

  /** A suspect's cause, given its Events and claims, as it counts for the workload. */
  causeOf({ pod, revision }: Suspect, more: Pick<PodFacts, 'events' | 'claims'>): Cause | undefined {
    const cause = podCause({ ...this.factsOf(pod), ...more });
    if (!cause) return undefined;
    if (this.#isFailedJob) return { ...cause, dueAt: undefined };
    // A Job replaces a failed pod, up to its backoffLimit. The cause is kept for when that is reached.
    if (isJob(this.workload) && hasEnded(pod)) return { ...cause, dueAt: Infinity };
    // A pod that is stopping may be about to make room.
    if (cause.reason === 'Unschedulable' && this.#isStopping) return notBefore(cause, this.now + SETTLE_MS);
    if (revision === 'Newest') return cause;
    const message = sentences(cause.message, !pod.metadata.deletionTimestamp && earlierRevisionNote(this.workload));
    // Where the pod has to go before the workload is healthy, that health is no pause between two crashes.
    const holdMs = keepsEarlierPods(this.workload) ? cause.holdMs : undefined;
    const dueAt = lastChangeOf(this.workload) + minReadyMs(this.workload) + REPLACEMENT_MS;
    return notBefore({ ...cause, message, holdMs }, dueAt);
  }

  /** Deployments, ReplicaSets and ReplicationControllers have a condition for this. The other kinds have only Events. */
  get needsWorkloadEvents(): boolean {
    const { workload } = this;
    return ['StatefulSet', 'DaemonSet', 'Job'].includes(workload.kind) && this.#livePods < wantedPods(workload);
  }

  /** Why pods are missing, from the workload's conditions and its own Events. */
  causeOfMissingPods(events: readonly SeenEvent[]): Cause | undefined {
    const { workload, now } = this;
    const failure = findCondition(workload.status, 'ReplicaFailure');
    if (failure?.status === 'True' && failure.reason === 'FailedCreate' && !isUnobserved(workload))
      return causeOfRefusal(messageIn(failure));
    const since = Math.max(this.#newestPodAt, now - REFUSAL_MS);
    const event = latestEvent(events, ({ reason, lastAt }) => reason === 'FailedCreate' && lastAt >= since);
    // A StatefulSet's controller sometimes tries to create a pod twice.
    if (event && !event.message.includes('already exists'))
      return { ...causeOfRefusal(event.message), dueAt: this.#isFailedJob ? undefined : event.firstAt + SETTLE_MS };
    return this.#suspects.length > 0 || this.#isFailedJob ? undefined : this.#idleController();
  }

  /** With no pod in trouble and none refused, the workload can only be waiting for its controller. */
  #idleController(): Cause | undefined {
    const { workload } = this;
    const isShort = this.#livePods < wantedPods(workload);
    if (isCustom(workload) || workload.kind === 'Pod' || (isJob(workload) && !isShort)) return undefined;
    const step = isShort && !isUnobserved(workload) ? 'has not created the pods' : 'makes no progress';
    const waitMs = patienceOf(workload) + minReadyMs(workload);
    const message = `The controller ${step}. Check kube-controller-manager.`;
    return { reason: 'PodsStuck', message, dueAt: lastChangeOf(workload) + waitMs };
  }

  #isHistory(pod: LiveObject, revision: Revision): boolean {
    const { workload, now } = this;
    if (isUnobserved(workload)) return true;
    if (phaseOf(pod) !== 'Failed' || pod.metadata.deletionTimestamp) return false;
    if (isJob(workload) || workload.kind === 'Pod') return false;
    return revision === 'Earlier' || lastTransitionOf(pod) < now - FAILED_POD_MS;
  }

  /** Of a Job's failed pods, only the last one counts. */
  #groupOf({ pod, revision, cause }: Suspect): string {
    return isJob(this.workload) && hasEnded(pod) ? 'Failed' : `${revision} ${cause.message}`;
  }

  #compare(a: Suspect, b: Suspect): number {
    const isAttempt = ({ pod }: Suspect): boolean => isJob(this.workload) && hasEnded(pod);
    const isReported = ({ cause }: Suspect): boolean => this.reported.includes(cause.message);
    if (isAttempt(a) && isAttempt(b)) return createdAt(b.pod) - createdAt(a.pod);
    return (
      Number(isAttempt(a)) - Number(isAttempt(b)) ||
      Number(b.revision === 'Newest') - Number(a.revision === 'Newest') ||
      Number(isReported(b)) - Number(isReported(a)) ||
      compareCauses(a.cause, b.cause, this.now) ||
      createdAt(a.pod) - createdAt(b.pod)
    );
  }
}

function notBefore(cause: Cause, time: number): Cause {
  return { ...cause, dueAt: Math.max(cause.dueAt ?? 0, time) };
}

function earlierRevisionNote(workload: LiveObject): string {
  return blocksOnUnreadyPod(workload)
    ? 'The pod is of an earlier revision, and blocks the update. Delete it, or set podManagementPolicy: Parallel'
    : 'The pod is of an earlier revision';
}
