// What differs between the kinds of workload: how to find the pods, which are of the newest revision, and how many
// there should be.
import { groupKindOf } from '../../api/kubernetes/identity.js';
import { numberAt, objectAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import { counter } from '../../kinds/status-fields.js';
import type { LiveObject } from '../../kube/api.js';
import { MINUTE, SECOND, timeAt } from './cause.js';

export const WORKLOAD_KINDS: ReadonlySet<string> = new Set([
  'Deployment.apps',
  'StatefulSet.apps',
  'DaemonSet.apps',
  'ReplicaSet.apps',
  'ReplicationController',
  'Job.batch',
  'Pod',
]);

/** The default of a Deployment's `progressDeadlineSeconds`, which the other kinds lack. */
const PATIENCE_MS = 10 * MINUTE;
const OPERATORS = new Map([
  ['In', 'in'],
  ['NotIn', 'notin'],
]);

export type Revision = 'Newest' | 'Earlier';

export const createdAt = ({ metadata }: LiveObject): number => timeAt(metadata, 'creationTimestamp');
export const isJob = (workload: LiveObject): boolean => groupKindOf(workload) === 'Job.batch';
export const isCustom = (workload: LiveObject): boolean => !WORKLOAD_KINDS.has(groupKindOf(workload));
export const mayHaveReplicaSets = (workload: LiveObject): boolean =>
  workload.kind === 'Deployment' || isCustom(workload);

/** Undefined if the workload has no selector, since an empty one would list every pod in the namespace. */
export function podSelectorOf(workload: LiveObject): string | undefined {
  const selector = objectAt(workload, 'spec', 'selector');
  const labels = Object.entries(objectAt(selector, 'matchLabels') ?? selector ?? {});
  const terms = [
    ...labels.flatMap(([key, value]) => (typeof value === 'string' ? [`${key}=${value}`] : [])),
    ...objectsAt(selector, 'matchExpressions').map((term) => {
      const [key, operator = ''] = [stringAt(term, 'key'), stringAt(term, 'operator')];
      const values = Array.isArray(term.values) ? term.values.filter((value) => typeof value === 'string') : [];
      if (OPERATORS.has(operator)) return `${key} ${OPERATORS.get(operator)} (${values.join(',')})`;
      return operator === 'Exists' ? key : `!${key}`;
    }),
  ];
  return terms.join(',') || undefined;
}

export function isOwnedBy({ metadata }: LiveObject, uid: string): boolean {
  return objectsAt(metadata, 'ownerReferences').some((owner) => owner.uid === uid);
}

/** A rollback reuses an old ReplicaSet, and gives it the highest revision. */
export function newestFirst(replicaSets: readonly LiveObject[]): LiveObject[] {
  const revisionOf = ({ metadata }: LiveObject): number =>
    Number(Object.entries(metadata.annotations ?? {}).find(([key]) => key.endsWith('/revision'))?.[1]) || 0;
  return replicaSets.toSorted((a, b) => revisionOf(b) - revisionOf(a) || createdAt(b) - createdAt(a));
}

/**
 * Undefined for a pod that the workload does not own. `replicaSets` are the UIDs of its own, newest first, or undefined
 * if they cannot be listed.
 */
export function revisionOf(
  pod: LiveObject,
  workload: LiveObject,
  replicaSets: readonly string[] | undefined,
): Revision | undefined {
  const { uid, name } = workload.metadata;
  if (pod.metadata.uid === uid) return 'Newest';
  if (isOwnedBy(pod, uid)) return isOutdated(pod, workload) ? 'Earlier' : 'Newest';
  if (!replicaSets) {
    const owner = `${name}-${pod.metadata.labels?.['pod-template-hash']}`;
    return objectsAt(pod.metadata, 'ownerReferences').some((each) => each.name === owner) ? 'Newest' : undefined;
  }
  const index = replicaSets.findIndex((replicaSet) => isOwnedBy(pod, replicaSet));
  if (index < 0) return undefined;
  return index === 0 ? 'Newest' : 'Earlier';
}

function isOutdated({ metadata: { labels } }: LiveObject, workload: LiveObject): boolean {
  const [own, newest] =
    workload.kind === 'DaemonSet'
      ? [
          labels?.['pod-template-generation'],
          workload.metadata.annotations?.['deprecated.daemonset.template.generation'],
        ]
      : [labels?.['controller-revision-hash'], stringAt(workload, 'status', 'updateRevision')];
  // OpenKruise labels its pods with just the hash at the end of the revision's name.
  return own !== undefined && newest !== undefined && own !== newest && !newest.endsWith(`-${own}`);
}

/** Whether the controller has yet to see the spec, so that the newest revision is not known. */
export function isUnobserved(workload: LiveObject): boolean {
  const observed = numberAt(workload, 'status', 'observedGeneration');
  return workload.kind !== 'Pod' && observed !== undefined && observed < (workload.metadata.generation ?? 0);
}

export function wantedPods(workload: LiveObject): number {
  const { spec, status } = workload;
  if (workload.kind === 'DaemonSet') return numberAt(status, 'desiredNumberScheduled') ?? 1;
  if (!isJob(workload)) return numberAt(spec, 'replicas') ?? 1;
  // Another controller, such as MultiKueue, may run the pods in another cluster.
  const isElsewhere = ![undefined, 'kubernetes.io/job-controller'].includes(stringAt(spec, 'managedBy'));
  if (valueAt(spec, 'suspend') === true || isElsewhere) return 0;
  const succeeded = counter(status, 'succeeded');
  const left = (numberAt(spec, 'completions') ?? (succeeded > 0 ? 0 : Infinity)) - succeeded;
  return Math.min(numberAt(spec, 'parallelism') ?? 1, left);
}

export function patienceOf(workload: LiveObject): number {
  // The largest value stands for no deadline.
  const seconds = numberAt(workload, 'spec', 'progressDeadlineSeconds') ?? 2 ** 31 - 1;
  return seconds < 2 ** 31 - 1 ? seconds * SECOND : PATIENCE_MS;
}

export const minReadyMs = (workload: LiveObject): number => counter(workload.spec, 'minReadySeconds') * SECOND;

/** Whether the workload can be healthy while it has pods of an earlier revision. */
export function keepsEarlierPods(workload: LiveObject): boolean {
  const strategy = objectAt(workload, 'spec', 'updateStrategy');
  return isCustom(workload) || strategy?.type === 'OnDelete' || counter(strategy?.rollingUpdate, 'partition') > 0;
}

/** With `OrderedReady`, the default, a StatefulSet replaces no pod while one is unready, not even that one. */
export const blocksOnUnreadyPod = (workload: LiveObject): boolean =>
  workload.kind === 'StatefulSet' &&
  !keepsEarlierPods(workload) &&
  stringAt(workload, 'spec', 'podManagementPolicy') !== 'Parallel';

/** When the spec or the status was last written. The object itself tells, so that `--once` knows too. */
export function lastChangeOf({ metadata }: LiveObject): number {
  const times = objectsAt(metadata, 'managedFields').map((entry) => timeAt(entry, 'time'));
  return Math.max(timeAt(metadata, 'creationTimestamp'), ...times);
}
