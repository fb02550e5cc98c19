import { matchesLabels } from '../kubernetes/selectors.js';
import type { Cluster } from './cluster.js';
import type { AffinityTerm, ClusterAffinity, FieldRequirement, Placement } from './policy.js';

export function fieldValues({ spec }: Pick<Cluster, 'spec'>, field: FieldRequirement['key']): readonly string[] {
  if (field === 'zone') return spec.zones ?? [];
  return spec[field] ? [spec[field]] : [];
}

export function matchesAffinity(
  affinity: ClusterAffinity,
  cluster: Pick<Cluster, 'name' | 'labels' | 'spec'>,
): boolean {
  const { exclude, clusterNames, labelSelector, fieldSelector } = affinity;
  if (exclude?.includes(cluster.name)) return false;
  if (clusterNames?.length && !clusterNames.includes(cluster.name)) return false;
  if (labelSelector && !matchesLabels(labelSelector, cluster.labels)) return false;
  return (fieldSelector?.matchExpressions ?? []).every(
    ({ key, operator, values = [] }) =>
      fieldValues(cluster, key).some((value) => values.includes(value)) === (operator === 'In'),
  );
}

/** An entry of `clusterAffinities`, or the `clusterAffinity` of a placement without any, which has no name. */
export type PlacementTerm = Partial<AffinityTerm>;

const EVERY_CLUSTER: ClusterAffinity = {};

/**
 * The terms that the scheduler tries in turn. An empty list counts as absent. That is settled here and not in the
 * schema, because ledgers hold specs as they were written, and a spec with another digest would end its evictions.
 */
export function affinityTermsOf(placement: Placement): readonly [PlacementTerm, ...PlacementTerm[]] {
  const [first = placement.clusterAffinity ?? EVERY_CLUSTER, ...later] = placement.clusterAffinities ?? [];
  return [first, ...later];
}

/** A term's own affinity, then those that its replicas overflow to. */
export const tiersOf = (term: PlacementTerm): ClusterAffinity[] => [term, ...(term.overflowAffinities ?? [])];

/** A cluster that matches none of these is never used. */
export const affinitiesOf = (placement: Placement): ClusterAffinity[] => affinityTermsOf(placement).flatMap(tiersOf);

/** Every part of a placement that selects clusters. */
export function placementSelectorsOf(placement: Placement): ClusterAffinity[] {
  const weights = placement.replicaScheduling?.weightPreference?.staticWeightList ?? [];
  return [...affinitiesOf(placement), ...weights.map(({ targetCluster }) => targetCluster)];
}
