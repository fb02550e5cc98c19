import { ClusterSet, clustersOf, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Claim, ReleasedGroup } from '../../api/ledger/ledger.js';
import { describePolicy } from '../../api/source/policy.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges } from '../model/pending-changes.js';

/** Which of these clusters the policy sends nothing to. */
export function suspendedAmong(clusters: ClusterSet, claim: Claim | undefined): ClusterSet {
  const suspension = claim?.spec.suspension;
  if (suspension?.dispatching) return clusters;
  const named = suspension?.dispatchingOnClusters?.clusterNames;
  return named ? clusters.intersect(ClusterSet.of(named)) : ClusterSet.EMPTY;
}

/** Holds every change on a suspended cluster, deletions included. */
export function holdSuspended(passage: PendingChanges): void {
  const { claim } = passage.proposal.binding;
  if (!claim?.spec.suspension) return;
  const clusters = suspendedAmong(clustersOf(passage.changes), claim);
  const message = `${describePolicy(claim.policy)} suspends dispatching`;
  for (const change of passage.changes)
    passage.hold(change, { clusters, gate: 'Suspension', reason: 'SuspendDispatching', message });
}

/** Marks the Works of suspended clusters, so that their agents stop repairing drift too. */
export function markSuspended(
  groups: readonly ReleasedGroup[],
  claim: Claim | undefined,
  { encode }: ReleaseContext,
): readonly ReleasedGroup[] {
  if (!claim?.spec.suspension) return groups;
  return mergeGroups(
    groups.flatMap((group) => {
      const clusters = suspendedAmong(group.clusters, claim);
      if (clusters.size === 0) return [group];
      const marked = { ...group, clusters, suspended: true, work: encode({ ...group.work.work, suspended: true }) };
      return [marked, { ...group, clusters: group.clusters.minus(clusters) }];
    }),
  );
}

/** The Works as they were before they were marked, to compare with the target. */
export function withoutSuspensionMarks(
  groups: readonly ReleasedGroup[],
  encode: ReleaseContext['encode'],
): readonly ReleasedGroup[] {
  if (!groups.some(({ suspended }) => suspended)) return groups;
  return mergeGroups(
    groups.map(({ suspended, ...group }) =>
      suspended ? { ...group, work: encode({ ...group.work.work, suspended: false }) } : group,
    ),
  );
}
