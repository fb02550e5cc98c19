import { z } from 'zod';
import { numberAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { TALLY, annotationOf, countsOf, hasFinalizer, isTerminating, uncountedUids } from './job-state.js';
import { ownerUids } from './pods.js';

/**
 * The annotation on a pod that the agent deletes during a drain, so that the pod's exit is not counted as a failure.
 */
export const REMOVED = 'gitmada.io/removed';
/**
 * The Job controller removes this from a pod once it has counted the pod, and from all pods once the Job is
 * terminating.
 */
const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';
/** The margin for comparing timestamps, which are in whole seconds and come from the clocks of several machines. */
const SKEW_MS = 3000;

const tallySchema = z.object({
  succeeded: z.number(),
  failed: z.number(),
  /** The UIDs of the "open" pods: those that `succeeded` and `failed` do not include yet. */
  open: z.array(z.string()),
  /**
   * A time in milliseconds. Pods created at or after it are not included in the counters either, unless their UIDs are
   * in `counted`. This saves storing the UID of every pod.
   */
  from: z.number(),
  counted: z.array(z.string()),
});

/**
 * A Job's counters at the start of a drain, and which pods they include. A drain is the withdrawal of a running Job,
 * and adds the other pods to the counters as they end. A pod that is already included may be deleted without changing
 * the total.
 */
export type PodTally = z.infer<typeof tallySchema>;

const uidOf = ({ metadata }: LiveObject): string => metadata.uid;
const phaseOf = (pod: LiveObject): string | undefined => stringAt(pod, 'status', 'phase');
const createdAt = (pod: LiveObject): number => Date.parse(stringAt(pod, 'metadata', 'creationTimestamp') ?? '');
const statusesOf = (pod: LiveObject): unknown[] =>
  ['initContainerStatuses', 'containerStatuses'].flatMap((list) => objectsAt(pod, 'status', list));

export const isTracked = (pod: LiveObject): boolean => hasFinalizer(pod, TRACKING_FINALIZER);

/**
 * Before Kubernetes 1.27, a deleted pod can stay Pending or Running for good. The kubelet shows that it has stopped
 * such a pod only by deleting it again, with no grace period.
 */
const isStoppedByOldKubelet = (pod: LiveObject): boolean =>
  annotationOf(pod, REMOVED) !== undefined &&
  numberAt(pod, 'metadata', 'deletionGracePeriodSeconds') === 0 &&
  (numberAt(pod, 'spec', 'terminationGracePeriodSeconds') ?? 0) > 0 &&
  !statusesOf(pod).some((status) => valueAt(status, 'state', 'running'));

/** A terminating pod without a node counts as ended, since it can no longer be scheduled. */
export const hasEnded = (pod: LiveObject): boolean =>
  ['Succeeded', 'Failed'].includes(phaseOf(pod) ?? '') ||
  (isTerminating(pod) && (!stringAt(pod, 'spec', 'nodeName') || isStoppedByOldKubelet(pod)));

export const hasStarted = (pod: LiveObject): boolean =>
  phaseOf(pod) !== 'Pending' ||
  statusesOf(pod).some((status) => valueAt(status, 'state', 'running') ?? valueAt(status, 'state', 'terminated'));

function endedAt(pod: LiveObject): number {
  if (!hasEnded(pod)) return Infinity;
  const times = statusesOf(pod).flatMap((status) => stringAt(status, 'state', 'terminated', 'finishedAt') ?? []);
  return Math.max(createdAt(pod), ...times.map((time) => Date.parse(time)));
}

export function tallyOn(job: LiveObject): PodTally | undefined {
  try {
    return tallySchema.parse(JSON.parse(annotationOf(job, TALLY) ?? ''));
  } catch {
    return undefined;
  }
}

function tallyOf(
  { succeeded, failed }: Pick<PodTally, 'succeeded' | 'failed'>,
  pods: readonly LiveObject[],
  isOpen: (pod: LiveObject) => boolean,
): PodTally {
  const from = pods.reduce((latest, pod) => Math.max(latest, createdAt(pod) - SKEW_MS), 0);
  const counted = pods.filter((pod) => !isOpen(pod) && createdAt(pod) >= from).map(uidOf);
  return { succeeded, failed, open: pods.filter(isOpen).map(uidOf), from, counted };
}

/** The tally of a Job that is not terminating yet. It is exact if the Job did not change while its pods were listed. */
export function tallyBeforeDeletion(job: LiveObject, pods: readonly LiveObject[]): PodTally {
  const listed = new Set([...uncountedUids(job, 'succeeded'), ...uncountedUids(job, 'failed')]);
  return tallyOf(countsOf(job), pods, (pod) => isTracked(pod) && !listed.has(uidOf(pod)));
}

/**
 * Whether someone deleted the Job with a `Foreground` or `Orphan` cascade, after which its pods cannot be counted
 * reliably.
 */
export function losesItsPods(job: LiveObject, pods: readonly LiveObject[]): boolean {
  const cascading = hasFinalizer(job, 'orphan') || hasFinalizer(job, 'foregroundDeletion');
  return cascading || pods.some((pod) => ownerUids(pod).length === 0);
}

/**
 * The tally of a Job that someone else deleted. By now the Job controller has removed its tracking finalizer from all
 * pods, so nothing shows which of them it counted. A tally is possible only if no pod is missing, or if each pod
 * clearly ended before or after the deletion. `podsSeen` is the most pods that the Job is known to have had.
 */
export function tallyAfterDeletion(
  job: LiveObject,
  pods: readonly LiveObject[],
  podsSeen: number,
): PodTally | undefined {
  const counts = countsOf(job);
  const deletedAt = Date.parse(job.metadata.deletionTimestamp ?? '');
  const isLater = (pod: LiveObject): boolean => endedAt(pod) > deletedAt + SKEW_MS;
  const later = pods.filter(isLater);
  const earlier = pods.filter((pod) => !isLater(pod));
  const counted = counts.succeeded + counts.failed;

  const noneMissing =
    earlier.filter((pod) => phaseOf(pod) === 'Succeeded').length >= counts.succeeded &&
    earlier.length >= counted &&
    pods.length >= Math.max(podsSeen, counts.startTime === undefined ? 0 : 1);
  if (noneMissing) return tallyOf({ succeeded: 0, failed: 0 }, pods, () => true);
  // A lagging Job controller may have counted pods that ended after the deletion. That is ruled out only if the pods
  // that ended earlier, plus those known to be gone, account for its counters.
  const mayHaveCountedLater = later.some(hasEnded) && counted - earlier.length > podsSeen - pods.length;
  const isClear =
    /* mutant: counted-in-time */ !mayHaveCountedLater && earlier.every((pod) => endedAt(pod) < deletedAt - SKEW_MS);
  return isClear && later.length >= Math.max(1, podsSeen - counted) ? tallyOf(counts, pods, isLater) : undefined;
}

/** The pods that the tally's counters do not include. */
export function openPods(tally: PodTally, pods: readonly LiveObject[]): LiveObject[] {
  const [open, counted] = [new Set(tally.open), new Set(tally.counted)];
  return pods.filter((pod) => open.has(uidOf(pod)) || (createdAt(pod) >= tally.from && !counted.has(uidOf(pod))));
}

export interface PodTotals {
  readonly succeeded: number;
  readonly failed: number;
  /** False if a pod vanished before it was counted, so that the totals may be too low. */
  readonly exact: boolean;
  /** When the last of the open pods ended. */
  readonly endedAt: number | undefined;
}

export function sumUp(tally: PodTally, job: LiveObject, pods: readonly LiveObject[]): PodTotals {
  const open = openPods(tally, pods);
  const present = new Set(open.map(uidOf));
  const wasRemoved = (pod: LiveObject): boolean => isTerminating(pod) && annotationOf(pod, REMOVED) !== undefined;
  const succeeded = tally.succeeded + open.filter((pod) => phaseOf(pod) === 'Succeeded').length;
  return {
    succeeded,
    failed: tally.failed + open.filter((pod) => phaseOf(pod) === 'Failed' && !wasRemoved(pod)).length,
    exact: tally.open.every((uid) => present.has(uid)) && succeeded >= countsOf(job).succeeded,
    endedAt: open.length > 0 ? open.reduce((last, pod) => Math.max(last, endedAt(pod)), 0) : undefined,
  };
}
