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

/**
 * One entry of a placement's `clusterAffinities`, or else its single `clusterAffinity`, which has no `affinityName`.
 */
export type PlacementTerm = Partial<AffinityTerm>;

const EVERY_CLUSTER: ClusterAffinity = {};

/**
 * The affinity terms that the scheduler tries in order. An empty `clusterAffinities` counts as absent. This is done
 * here and not in the schema, because the ledger stores each policy's spec as it was written. If a new schema rewrote
 * the spec, the policy would look edited, and an edit lets evicted workloads return to the clusters that they left.
 */
export function affinityTermsOf(placement: Placement): readonly [PlacementTerm, ...PlacementTerm[]] {
  const [first = placement.clusterAffinity ?? EVERY_CLUSTER, ...later] = placement.clusterAffinities ?? [];
  return [first, ...later];
}

/** The term's own affinity, followed by its `overflowAffinities`, which take the replicas that do not fit. */
export const tiersOf = (term: PlacementTerm): ClusterAffinity[] => [term, ...(term.overflowAffinities ?? [])];

/** Every affinity of a placement. The scheduler never uses a cluster that matches none of them. */
export const affinitiesOf = (placement: Placement): ClusterAffinity[] => affinityTermsOf(placement).flatMap(tiersOf);

/** Every cluster selector in a placement: its affinities, and the targets of its static weights. */
export function placementSelectorsOf(placement: Placement): ClusterAffinity[] {
  const weights = placement.replicaScheduling?.weightPreference?.staticWeightList ?? [];
  return [...affinitiesOf(placement), ...weights.map(({ targetCluster }) => targetCluster)];
}
