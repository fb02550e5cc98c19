import { z } from 'zod';
import { objectsAt, stringAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { TALLY, annotationOf, countsOf, hasFinalizer, isTerminating, uncountedUids } from './job-state.js';
import { ownerUids } from './pods.js';

/** On a pod that the agent is about to delete. */
export const REMOVED = 'gitmada.io/removed';
/** The Job controller takes this off a pod once it has counted it, and off every pod once the Job is being deleted. */
const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';
/** Timestamps are whole seconds, from the clocks of several machines. */
const SKEW_MS = 3000;

const tallySchema = z.object({
  succeeded: z.number(),
  failed: z.number(),
  /** Pods that those two numbers leave out. */
  open: z.array(z.string()),
  /** So they do any pod created from this time on, but for those in `counted`. This spares us a list of all pods. */
  from: z.number(),
  counted: z.array(z.string()),
});

/** A Job's counters at one moment, and which pods they cover. Those pods may then go without changing the sum. */
export type PodTally = z.infer<typeof tallySchema>;

const uidOf = ({ metadata }: LiveObject): string => metadata.uid;
const phaseOf = (pod: LiveObject): string | undefined => stringAt(pod, 'status', 'phase');
const createdAt = (pod: LiveObject): number => Date.parse(stringAt(pod, 'metadata', 'creationTimestamp') ?? '');
const statusesOf = (pod: LiveObject): unknown[] =>
  ['initContainerStatuses', 'containerStatuses'].flatMap((list) => objectsAt(pod, 'status', list));

export const isTracked = (pod: LiveObject): boolean => hasFinalizer(pod, TRACKING_FINALIZER);

/** A pod that is deleted before it has a node can no longer get one. */
export const hasEnded = (pod: LiveObject): boolean =>
  ['Succeeded', 'Failed'].includes(phaseOf(pod) ?? '') || (isTerminating(pod) && !stringAt(pod, 'spec', 'nodeName'));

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

/** For a Job that is not being deleted. It is exact if the Job did not change while its pods were listed. */
export function tallyBeforeDeletion(job: LiveObject, pods: readonly LiveObject[]): PodTally {
  const listed = new Set([...uncountedUids(job, 'succeeded'), ...uncountedUids(job, 'failed')]);
  return tallyOf(countsOf(job), pods, (pod) => isTracked(pod) && !listed.has(uidOf(pod)));
}

/** Whether the Job was deleted with a cascade that takes its pods from it. */
export function losesItsPods(job: LiveObject, pods: readonly LiveObject[]): boolean {
  const cascading = hasFinalizer(job, 'orphan') || hasFinalizer(job, 'foregroundDeletion');
  return cascading || pods.some((pod) => ownerUids(pod).length === 0);
}

/**
 * For a Job that someone else deleted, once its controller has let go of the pods. Nothing then marks the pods that it
 * counted, so there is a tally only if none is missing, or their times leave no doubt. `seen` is how many pods the Job
 * was last seen to have had.
 */
export function tallyAfterDeletion(job: LiveObject, pods: readonly LiveObject[], seen: number): PodTally | undefined {
  const counts = countsOf(job);
  const deletedAt = Date.parse(job.metadata.deletionTimestamp ?? '');
  const isLater = (pod: LiveObject): boolean => endedAt(pod) > deletedAt + SKEW_MS;
  const later = pods.filter(isLater);
  const earlier = pods.filter((pod) => !isLater(pod));
  const counted = counts.succeeded + counts.failed;

  const noneMissing =
    earlier.filter((pod) => phaseOf(pod) === 'Succeeded').length >= counts.succeeded &&
    earlier.length >= counted &&
    pods.length >= Math.max(seen, counts.startTime === undefined ? 0 : 1);
  if (noneMissing) return tallyOf({ succeeded: 0, failed: 0 }, pods, () => true);
  // A controller that lags counts pods that ended after the deletion. Only pods known to be gone rule that out.
  const mayHaveCountedLater = later.some(hasEnded) && counted - earlier.length > seen - pods.length;
  const isClear =
    /* mutant: counted-in-time */ !mayHaveCountedLater && earlier.every((pod) => endedAt(pod) < deletedAt - SKEW_MS);
  return isClear && later.length >= Math.max(1, seen - counted) ? tallyOf(counts, pods, isLater) : undefined;
}

export function openPods(tally: PodTally, pods: readonly LiveObject[]): LiveObject[] {
  const [open, counted] = [new Set(tally.open), new Set(tally.counted)];
  return pods.filter((pod) => open.has(uidOf(pod)) || (createdAt(pod) >= tally.from && !counted.has(uidOf(pod))));
}

export interface PodTotals {
  readonly succeeded: number;
  readonly failed: number;
  /** No pod went before it was counted. */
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
