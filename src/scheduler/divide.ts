import type { Placement } from '../api/source/policy.js';
import { groupBy, sum } from '../base/collections.js';
import { type TieBreak, webster } from './webster.js';

export type Strategy = 'Duplicated' | 'Static' | 'Dynamic' | 'Aggregated';

export function strategyOf({ replicaScheduling: scheduling }: Placement): Strategy {
  if (!scheduling || scheduling.replicaSchedulingType === 'Duplicated') return 'Duplicated';
  if (scheduling.replicaDivisionPreference === 'Aggregated') return 'Aggregated';
  return scheduling.weightPreference?.dynamicWeight ? 'Dynamic' : 'Static';
}

/** A cluster that passed the filters, with the figures that selection and division use. */
export interface RankedCluster {
  readonly name: string;
  /** 0, or the position of the overflow affinity that lets it in. */
  readonly tier: number;
  /** Whether it has the resource now, and with how many replicas. */
  readonly placed: boolean;
  readonly held: number;
  /** How many more replicas would fit. */
  readonly free: number;
  /** Its static weight. Absent if no rule matches it. */
  readonly weight?: number;
  readonly silent?: boolean;
}

export const capacityOf = ({ free, held }: RankedCluster): number => free + held;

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
  /** Divide anew, without regard to where the replicas are. */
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
    return webster(replicas, weights, tieBreak, fresh ? undefined : countsOf(clusters, ({ held }) => held));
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

/** The replicas are known to fit. A scale-up only adds to what clusters hold, and a scale-down only takes away. */
function divideByCapacity(
  clusters: readonly RankedCluster[],
  { strategy, replicas, fresh, tieBreak }: DivisionRequest,
): Counts {
  const held = sum(clusters.map((cluster) => cluster.held));
  if (!fresh && held === replicas) return countsOf(clusters, (cluster) => cluster.held);
  const growing = !fresh && held < replicas;
  const amount = growing ? replicas - held : replicas;
  const votesOf = (cluster: RankedCluster): number =>
    fresh ? capacityOf(cluster) : growing ? cluster.free : cluster.held;

  let voters = clusters;
  if (strategy === 'Aggregated') {
    const first = (cluster: RankedCluster): number => Number(growing && cluster.held > 0);
    const order = clusters.toSorted((a, b) => first(b) - first(a) || votesOf(b) - votesOf(a));
    let covered = 0;
    voters = order.slice(0, order.findIndex((cluster) => (covered += votesOf(cluster)) >= amount) + 1);
  }
  const shares = webster(amount, countsOf(voters, votesOf), tieBreak);
  return countsOf(clusters, (cluster) => (growing ? cluster.held : 0) + (shares.get(cluster.name) ?? 0));
}
