// Pure functions that compute a Job's status from its pods, as the Job controller does.
import type { LiveObject } from '../../../../src/kube/api.js';
import { hasEnded } from '../deletion.js';
import { received } from '../values.js';
import { hasFinalizer, isTerminating } from './controller.js';

export const TRACKING = 'batch.kubernetes.io/job-tracking';
export const INDEX = 'batch.kubernetes.io/job-completion-index';

export const isTracked = (pod: LiveObject) => hasFinalizer(pod, TRACKING);
export const isActive = (pod: LiveObject) => !hasEnded(pod) && !isTerminating(pod);
export const indexOf = (pod: LiveObject) => Number(pod.metadata.annotations?.[INDEX]);
export const isIndexed = (job: any) => job.spec.completionMode === 'Indexed';

export const conditionOf = (status: any, ...types: string[]) =>
  status.conditions?.find((condition: any) => types.includes(condition.type) && condition.status === 'True');

export function outcomeOf(job: any, pod: any): 'succeeded' | 'failed' | undefined {
  if (pod.status.phase === 'Succeeded') return 'succeeded';
  const isReplaced = isTerminating(pod) && job.spec.podReplacementPolicy !== 'Failed';
  return pod.status.phase === 'Failed' || isReplaced ? 'failed' : undefined;
}

export const total = (status: any, how: 'succeeded' | 'failed'): number =>
  (status[how] ?? 0) + (status.uncountedTerminatedPods?.[how]?.length ?? 0);

/** Reads `0-2,5`. */
export function completedIndexes({ completedIndexes: text = '' }: any): number[] {
  return (text ? text.split(',') : []).flatMap((span: string) => {
    const [first, last = first] = span.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
}

function formatIndexes(indexes: ReadonlySet<number>): string {
  const firsts = [...indexes].filter((index) => !indexes.has(index - 1)).sort((a, b) => a - b);
  const spans = firsts.map((first) => {
    let last = first;
    while (indexes.has(last + 1)) last++;
    return last === first ? first : `${first}${last === first + 1 ? ',' : '-'}${last}`;
  });
  return spans.join(',');
}

/** A pod that ended is first listed by its UID, and moves to the counter once it has lost its finalizer. */
function counted(job: any, pods: readonly LiveObject[]) {
  const tracked = pods.filter(isTracked);
  const before = job.status.uncountedTerminatedPods ?? {};
  const listed = [...(before.succeeded ?? []), ...(before.failed ?? [])];
  const counts: any = { uncountedTerminatedPods: {} };
  for (const how of ['succeeded', 'failed'] as const) {
    const ended = tracked.filter((pod) => outcomeOf(job, pod) === how);
    if (how === 'succeeded' && isIndexed(job)) {
      const indexes = new Set([...completedIndexes(job.status), ...ended.map(indexOf)]);
      Object.assign(counts, {
        succeeded: indexes.size || undefined,
        completedIndexes: formatIndexes(indexes) || undefined,
      });
      continue;
    }
    const waiting = (before[how] ?? []).filter((uid: string) => tracked.some((pod) => pod.metadata.uid === uid));
    const uids = [...waiting, ...ended.map((pod) => pod.metadata.uid).filter((uid) => !listed.includes(uid))];
    counts[how] = total(job.status, how) - waiting.length || undefined;
    if (uids.length > 0) counts.uncountedTerminatedPods[how] = uids;
  }
  return counts;
}

export function nextStatus(job: any, pods: readonly any[], now: () => string): any {
  const { spec } = job;
  const active = pods.filter(isActive);
  const status = {
    ...job.status,
    ...counted(job, pods),
    active: active.length || undefined,
    ready: active.filter((pod) => pod.status.phase === 'Running').length,
    terminating: pods.filter((pod) => isTerminating(pod) && !hasEnded(pod)).length,
  };
  const set = (type: string, reason: string, holds = 'True') => {
    const others = (status.conditions ?? []).filter((condition: any) => condition.type !== type);
    status.conditions = [...others, { type, status: holds, reason, lastTransitionTime: now() }];
  };
  if (!spec.suspend) status.startTime ??= now();

  const decided = conditionOf(status, 'FailureTarget', 'SuccessCriteriaMet');
  if (decided) {
    const isQuiet = active.length + status.terminating === 0 && !pods.some(isTracked);
    if (isQuiet) set(decided.type === 'FailureTarget' ? 'Failed' : 'Complete', decided.reason);
    if (conditionOf(status, 'Complete')) status.completionTime = now();
  } else if (total(status, 'failed') > spec.backoffLimit) set('FailureTarget', 'BackoffLimitExceeded');
  else if (total(status, 'succeeded') >= (spec.completions ?? 1) && active.length === 0) {
    set('SuccessCriteriaMet', 'CompletionsReached');
  } else if (!isTerminating(job) && spec.suspend !== Boolean(conditionOf(status, 'Suspended'))) {
    set('Suspended', spec.suspend ? 'JobSuspended' : 'JobResumed', spec.suspend ? 'True' : 'False');
    if (!spec.suspend) status.startTime = now();
  }
  return received(status);
}
