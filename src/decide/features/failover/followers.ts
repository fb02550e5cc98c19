import { type ResourceRef, keyOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { chartOf } from '../../../api/source/chart.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import type { DesiredBinding, PendingChanges } from '../../model/pending-changes.js';
import { evictedBy } from './purge.js';

/**
 * For a resource that is still wanted somewhere, the clusters that it leaves because of an eviction: its own, that of a
 * workload which brought it along, or that of the object with which the rest of its Chart is placed.
 */
export function evictedWith(
  passages: readonly PendingChanges[],
  templates: Source['templates'],
): (proposal: DesiredBinding) => ClusterSet {
  const evicted = passages.map(({ proposal }) => proposal.binding).filter(({ evictions }) => evictions);
  const byKey = new Map(evicted.map((binding) => [keyOf(binding.resource), evictedBy(binding)]));
  const evictedFrom = (resource: ResourceRef): ClusterSet =>
    /* mutant: own-eviction */ byKey.get(keyOf(resource)) ?? ClusterSet.EMPTY;
  const byChart = new Map(
    [...groupBy(evicted, (binding) => chartGroupOf(binding, templates))].map(([group, bindings]) => [
      group,
      ClusterSet.union(bindings.map((binding) => evictedBy(binding))),
    ]),
  );
  byChart.delete(undefined);

  return ({ binding, wanted, previous }) => {
    if (wanted.length === 0 || evicted.length === 0) return ClusterSet.EMPTY;
    const withParents = ClusterSet.union((binding.requiredBy ?? []).map(({ resource }) => evictedFrom(resource)));
    // Where its own policy or another workload had placed it too, the eviction alone would not have removed it.
    const placedOtherwise = ClusterSet.union([
      clustersOf(previous?.schedule?.assignments ?? []),
      ...(previous?.requiredBy ?? []).map(({ resource, clusters }) => clusters.minus(evictedFrom(resource))),
    ]);
    const withChart = byChart.get(chartGroupOf(binding, templates)) ?? ClusterSet.EMPTY;
    return ClusterSet.union([evictedFrom(binding.resource), withParents.minus(placedOtherwise), withChart]);
  };
}

/** Under spread constraints, the objects that one policy takes from one Chart are placed together. */
function chartGroupOf(
  { resource, claim }: DesiredBinding['binding'],
  templates: Source['templates'],
): string | undefined {
  if (!claim?.spec.placement.spreadConstraints?.length) return undefined;
  const template = templates.get(keyOf(resource));
  const chart = template && chartOf(template.variants[0].manifest);
  return chart && `${chart} ${describePolicy(claim.policy)}`;
}
