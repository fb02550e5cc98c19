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
 * Returns a lookup of the clusters that a resource leaves because of an eviction. That may be its own eviction, the
 * eviction of a workload that it is a dependency of, or that of an object of its Chart that it is placed together with.
 * A resource that is wanted nowhere any more is being deleted, not moved, and gets no clusters.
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
    // Where the dependency's own policy or another workload had placed it too, the eviction does not explain its
    // removal.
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
