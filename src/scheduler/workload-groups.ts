import type { Manifest, ResourceKey } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Placement } from '../api/source/policy.js';
import { ensure } from '../base/collections.js';
import type { Filter } from './filters.js';

type Side = 'affinity' | 'antiAffinity';

function groupOf(side: Side, { metadata }: Manifest, { workloadAffinity }: Placement): string | undefined {
  const label = workloadAffinity?.[side]?.groupByLabelKey;
  if (label === undefined || !Object.hasOwn(metadata.labels ?? {}, label)) return undefined;
  return `${label}=${metadata.labels?.[label]}`;
}

/**
 * The clusters of each workload in a `workloadAffinity` group: the workloads of one namespace that share a label's
 * value.
 */
export class WorkloadGroups {
  readonly #groups = new Map<string, Map<ResourceKey, ClusterSet>>();

  set(key: ResourceKey, manifest: Manifest, placement: Placement, clusters: ClusterSet): void {
    for (const side of ['affinity', 'antiAffinity'] as const)
      this.#members(side, manifest, placement)?.set(key, clusters);
  }

  filters(key: ResourceKey, manifest: Manifest, placement: Placement, all: ClusterSet): Filter[] {
    if (!placement.workloadAffinity) return [];
    const others = (side: Side): ClusterSet[] =>
      [...(this.#members(side, manifest, placement) ?? [])]
        .filter(([member, { size }]) => member !== key && size > 0)
        .map(([, set]) => set);
    return [
      {
        reason: 'WorkloadAffinity',
        message: `does not run all other workloads of the affinity group ${groupOf('affinity', manifest, placement)}`,
        passing: others('affinity').reduce((common, set) => common.intersect(set), all),
        newOnly: true,
      },
      {
        reason: 'WorkloadAntiAffinity',
        message: `runs another workload of the anti-affinity group ${groupOf('antiAffinity', manifest, placement)}`,
        passing: all.minus(ClusterSet.union(others('antiAffinity'))),
        newOnly: true,
      },
    ];
  }

  #members(side: Side, manifest: Manifest, placement: Placement): Map<ResourceKey, ClusterSet> | undefined {
    const group = groupOf(side, manifest, placement);
    if (group === undefined) return undefined;
    return ensure(
      this.#groups,
      `${side} ${manifest.metadata.namespace} ${group}`,
      () => new Map<ResourceKey, ClusterSet>(),
    );
  }
}
