import type { Placement } from '../api/source/policy.js';
import { groupBy, sum } from '../base/collections.js';
import { type TieBreak, webster } from './webster.js';

export type Strategy = 'Duplicated' | 'Static' | 'Dynamic' | 'Aggregated';

export function strategyOf({ replicaScheduling: scheduling }: Placement): Strategy {
  if (!scheduling || scheduling.replicaSchedulingType === 'Duplicated') return 'Duplicated';
  if (scheduling.replicaDivisionPreference === 'Aggregated') return 'Aggregated';
  return scheduling.weightPreference?.dynamicWeight ? 'Dynamic' : 'Static';
}

/** A cluster that passed the filters, with the numbers by which it is selected and given replicas. */
export interface RankedCluster {
  readonly name: string;
  /**
   * 0 if the cluster matches the policy's affinity term itself, or n if it matches the term's nth overflow affinity.
   * Division by capacity fills the lower tiers first.
   */
  readonly tier: number;
  /** Whether the previous schedule assigned the resource to this cluster. */
  readonly placed: boolean;
  /** The replicas that the previous schedule assigned to this cluster. */
  readonly assigned: number;
  /** How many more replicas would fit. */
  readonly free: number;
  /** From `staticWeightList`. Absent if no entry matches the cluster. */
  readonly weight?: number;
  readonly silent?: boolean;
}

export const capacityOf = ({ free, assigned }: RankedCluster): number => free + assigned;

export function rank(clusters: readonly RankedCluster[], tieBreak: TieBreak): RankedCluster[] {
  return clusters.toSorted(
    (a, b) =>
      a.tier - b.tier ||
      (a.placed === b.placed ? 0 : a.placed ? -1 : 1) ||
      (!a.silent === !b.silent ? 0 : a.silent ? 1 : -1) ||
      capacityOf(b) - capacityOf(a) ||
      tieBreak(a.name, b.name),
  );
}

export interface DivisionRequest {
  readonly strategy: Strategy;
  readonly replicas: number;
  /** Ignore where the replicas are now. */
  readonly fresh: boolean;
  readonly tieBreak: TieBreak;
}

type Counts = Map<string, number>;

function countsOf(clusters: readonly RankedCluster[], count: (cluster: RankedCluster) => number): Counts {
  const counts: Counts = new Map();
  for (const cluster of clusters) {
    const value = count(cluster);
    if (value > 0) counts.set(cluster.name, value);
  }
  return counts;
}

/** Replicas by cluster, without zeros; undefined if they do not fit. `clusters` must be in rank order. */
export function divide(clusters: readonly RankedCluster[], division: DivisionRequest): Counts | undefined {
  const { strategy, replicas, fresh, tieBreak } = division;
  if (clusters.length === 0) return undefined;
  if (strategy === 'Duplicated') return countsOf(clusters, () => replicas);
  if (strategy === 'Static') {
    const unweighted = clusters.every(({ weight }) => weight === undefined);
    const weights = countsOf(clusters, ({ weight }) => (unweighted ? 1 : (weight ?? 0)));
    return webster(replicas, weights, tieBreak, fresh ? undefined : countsOf(clusters, ({ assigned }) => assigned));
  }

  const result: Counts = new Map();
  let remaining = replicas;
  for (const tier of groupBy(clusters, ({ tier }) => tier).values()) {
    const amount = Math.min(remaining, sum(tier.map(capacityOf)));
    for (const [name, count] of divideByCapacity(tier, { ...division, replicas: amount })) result.set(name, count);
    remaining -= amount;
  }
  return remaining === 0 ? result : undefined;
}

/**
 * The caller has checked that the replicas fit. A scale-up divides only the new replicas, and a scale-down shrinks the
 * present shares, so that scaling never moves a running replica to another cluster.
 */
function divideByCapacity(
  clusters: readonly RankedCluster[],
  { strategy, replicas, fresh, tieBreak }: DivisionRequest,
): Counts {
  const assigned = sum(clusters.map((cluster) => cluster.assigned));
  if (!fresh && assigned === replicas) return countsOf(clusters, (cluster) => cluster.assigned);
  const growing = !fresh && assigned < replicas;
  const amount = growing ? replicas - assigned : replicas;
  const weightOf = (cluster: RankedCluster): number =>
    fresh ? capacityOf(cluster) : growing ? cluster.free : cluster.assigned;

  let receivers = clusters;
  if (strategy === 'Aggregated') {
    const first = (cluster: RankedCluster): number => Number(growing && cluster.assigned > 0);
    const order = clusters.toSorted((a, b) => first(b) - first(a) || weightOf(b) - weightOf(a));
    let covered = 0;
    receivers = order.slice(0, order.findIndex((cluster) => (covered += weightOf(cluster)) >= amount) + 1);
  }
  const shares = webster(amount, countsOf(receivers, weightOf), tieBreak);
  return countsOf(clusters, (cluster) => (growing ? cluster.assigned : 0) + (shares.get(cluster.name) ?? 0));
}
