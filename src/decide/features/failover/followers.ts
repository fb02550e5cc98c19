import { type ResourceRef, keyOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { chartOf } from '../../../api/source/chart.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import { evictedFrom } from '../../model/evictions.js';
import { primaryManifest } from '../../model/manifests.js';

/**
 * Returns a function that gives the clusters which a resource is leaving because of an eviction. The evicted object may
 * be the resource itself, a workload that needs the resource as a dependency, or another object of the same Chart that
 * is placed together with it. If no cluster is to have the resource any more, it is being deleted and not moved, so the
 * result is empty.
 */
export function clustersLeftByEviction(
  evicted: readonly DesiredBinding[],
  source: Source,
): (resource: DesiredBinding) => ClusterSet {
  const byKey = new Map(evicted.map(({ key, binding }) => [key, evictedFrom(binding)]));
  const clustersLeftBy = (resource: ResourceRef): ClusterSet =>
    /* mutant: own-eviction */ byKey.get(keyOf(resource)) ?? ClusterSet.EMPTY;
  const byChart = new Map(
    [...groupBy(evicted, (each) => chartGroupOf(each, source))].map(([group, members]) => [
      group,
      ClusterSet.union(members.map(({ binding }) => evictedFrom(binding))),
    ]),
  );
  byChart.delete(undefined);

  return (desired) => {
    const { binding, wanted, previous } = desired;
    if (wanted.length === 0) return ClusterSet.EMPTY;
    const withParents = ClusterSet.union((binding.requiredBy ?? []).map(({ resource }) => clustersLeftBy(resource)));
    // The clusters where this dependency was also placed by its own policy, or for a workload that was not evicted. The
    // eviction alone would not remove it from those, so a removal there must have another cause.
    const placedOtherwise = ClusterSet.union([
      clustersOf(previous?.schedule?.assignments ?? []),
      ...(previous?.requiredBy ?? []).map(({ resource, clusters }) => clusters.minus(clustersLeftBy(resource))),
    ]);
    const withChart = byChart.get(chartGroupOf(desired, source)) ?? ClusterSet.EMPTY;
    return ClusterSet.union([clustersLeftBy(binding.resource), withParents.minus(placedOtherwise), withChart]);
  };
}

/**
 * With spread constraints, the objects that one policy selects from one Chart are placed together. This names that
 * group.
 */
function chartGroupOf({ key, binding: { claim } }: DesiredBinding, { templates }: Source): string | undefined {
  if (!claim?.spec.placement.spreadConstraints?.length) return undefined;
  const template = templates.get(key);
  const chart = template && chartOf(primaryManifest(template));
  return chart && `${chart} ${describePolicy(claim.policy)}`;
}
