// Which unhealthy placements fail a commit. The rest leave it pending.
import { identityOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { CommitChanges } from '../../api/ledger/commit-changes.js';
import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import { isFinalFailure } from '../../api/protocol/health-state.js';
import type { ProgressScope, ResourceGroup } from '../progress/progress.js';
import { extentsOf } from './coverage.js';

type Scope = Pick<Required<ProgressScope>, 'statuses' | 'clusters'>;

/** A Job's `backoffLimit` decides whether these are a failure. */
const RETRIED_BY_JOBS: readonly string[] = ['ContainerFailed', 'CrashLoopBackOff', 'OOMKilled', 'Evicted'];

/** A cluster that has yet to apply a part of the scope is left out, since that part may be the fix. */
function unhealthyIn({ statuses, clusters }: Scope): ResourceGroup[] {
  const groups = statuses
    .filter(({ binding }) => binding?.firedBy === undefined)
    .flatMap(({ key, groups }) => groups.filter(({ state }) => state !== 'Healthy').map((each) => ({ ...each, key })));
  const applied = clusters.minus(clustersOf(groups.filter(({ reason }) => reason === 'NotApplied')));
  return groups.flatMap((group) => {
    const counted = group.state === 'Unhealthy' ? group.clusters.intersect(applied) : ClusterSet.EMPTY;
    return counted.size > 0 ? { ...group, clusters: counted } : [];
  });
}

/**
 * Whether a controller has given up, or an agent has found a cause. Waiting for the former is not enough: only a
 * Deployment has a deadline, and only while it updates.
 */
export function hasBrokenObject(scope: Scope, toleratesCauses = false): boolean {
  if (!toleratesCauses && awaitsBrokenObject(scope)) return true;
  return unhealthyIn(scope).some(
    (group) => isFinalFailure(group) || (!toleratesCauses && isCauseReason(group.reason) && !isRoutine(group)),
  );
}

/** The dependency may have been broken by an earlier commit, and then is not in the scope itself. */
function awaitsBrokenObject({ statuses, clusters }: Scope): boolean {
  return statuses.some(
    ({ binding, groups }) =>
      binding?.firedBy === undefined &&
      groups.some((group) => group.reason === 'DependencyFailed' && group.clusters.intersect(clusters).size > 0),
  );
}

/** A Job retries its pods, and a rolling update may wait for a new node. Both fail by themselves if that lasts. */
function isRoutine({ key, reason, impact }: ResourceGroup): boolean {
  const { kind } = identityOf(key);
  if (kind === 'Job') return RETRIED_BY_JOBS.includes(reason);
  return kind === 'Deployment' && impact === 'UpdateStuck' && reason === 'Unschedulable';
}

/**
 * A placement whose controller has given up on the version that one of these commits asks for. That does not count if a
 * later one may have mended it, as through a ConfigMap, or if application failover can still get past it.
 */
export function givenUpOn(records: readonly CommitChanges[], scope: Scope): ResourceGroup | undefined {
  const statuses = new Map(scope.statuses.map((status) => [status.key, status]));
  return unhealthyIn(scope).find((group) => {
    if (!isFinalFailure(group) || statuses.get(group.key)?.binding?.claim?.spec.failover?.application) return false;
    const extents = records.map((record) => extentsOf(record).get(group.key)).findLast(Boolean) ?? [];
    return extents.some(
      ({ indirect, except = ClusterSet.EMPTY }) => !indirect && group.clusters.minus(except).size > 0,
    );
  });
}
