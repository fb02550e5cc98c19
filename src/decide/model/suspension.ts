import { ClusterSet, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Claim, ReleasedGroup } from '../../api/ledger/ledger.js';
import { encodeWork } from '../../state/work-file.js';

/** Those of `clusters` for which the policy suspends dispatching. */
export function suspendedAmong(clusters: ClusterSet, claim: Claim | undefined): ClusterSet {
  const suspension = claim?.spec.suspension;
  if (suspension?.dispatching) return clusters;
  const named = suspension?.dispatchingOnClusters?.clusterNames;
  return named ? clusters.intersect(ClusterSet.of(named)) : ClusterSet.EMPTY;
}

/**
 * Marks the Works of suspended clusters as suspended, so that their agents also stop repairing drift. `others` are
 * clusters that a gate suspends, whatever the policy says.
 */
export function withSuspensionMarks(
  groups: readonly ReleasedGroup[],
  claim: Claim | undefined,
  others: ClusterSet,
): readonly ReleasedGroup[] {
  if (!claim?.spec.suspension && others.size === 0) return groups;
  return mergeGroups(
    groups.flatMap((group) => {
      const clusters = ClusterSet.union([suspendedAmong(group.clusters, claim), group.clusters.intersect(others)]);
      if (clusters.size === 0) return [group];
      const marked = { ...group, clusters, suspended: true, work: encodeWork({ ...group.work.work, suspended: true }) };
      return [marked, { ...group, clusters: group.clusters.minus(clusters) }];
    }),
  );
}

/** Undoes `withSuspensionMarks`, so that released Works can be compared with freshly rendered ones. */
export function withoutSuspensionMarks(groups: readonly ReleasedGroup[]): readonly ReleasedGroup[] {
  if (!groups.some(({ suspended }) => suspended)) return groups;
  return mergeGroups(
    groups.map(({ suspended, ...group }) =>
      suspended ? { ...group, work: encodeWork({ ...group.work.work, suspended: false }) } : group,
    ),
  );
}
