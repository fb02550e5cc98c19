import type { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Assignment } from '../api/ledger/ledger.js';
import { ensure, groupBy } from '../base/collections.js';
import type { RankedCluster } from './divide.js';
import type { TieBreak } from './webster.js';

/** A cluster loses ties once it has this many more replicas than another cluster of the same weight. */
const LEAD_LIMIT = 16;

interface Tally {
  readonly replicas: Map<string, number>;
  readonly uncounted: (readonly Assignment[])[];
}

/**
 * Evens out ties between clusters of equal static weight, across workloads. The hash in `tieBreakFor` is fair only on
 * average: with 300 workloads on three equal clusters, about 3% of sets of names leave a cluster over 20% off its
 * share. Replicas are counted separately for each combination of eligible clusters and weights.
 */
export class TieBalancer {
  readonly #tallies = new Map<string, Tally>();

  /**
   * Notes one workload's assignments. `weights` is a digest of its weight list. The replicas are added up only when
   * `bounded` is called, because most decisions keep every schedule and never need the counts.
   */
  record(eligible: ClusterSet, weights: string, assignments: readonly Assignment[]): void {
    this.#tally(eligible, weights).uncounted.push(assignments);
  }

  /** Wraps `tieBreak` so that the clusters which have reached LEAD_LIMIT come last. */
  bounded(eligible: ClusterSet, weights: string, clusters: readonly RankedCluster[], tieBreak: TieBreak): TieBreak {
    const { replicas, uncounted } = this.#tally(eligible, weights);
    const countOf = (name: string): number => replicas.get(name) ?? 0;
    for (const assignment of uncounted.splice(0).flat()) {
      for (const name of assignment.clusters.names) replicas.set(name, countOf(name) + (assignment.replicas ?? 0));
    }
    const ahead = new Set<string>();
    for (const equals of groupBy(clusters, ({ weight }) => weight).values()) {
      const least = equals.reduce((count, { name }) => Math.min(count, countOf(name)), Infinity);
      for (const { name } of equals) if (countOf(name) - least >= LEAD_LIMIT) ahead.add(name);
    }
    if (ahead.size === 0) return tieBreak;
    return (a, b) => Number(ahead.has(a)) - Number(ahead.has(b)) || tieBreak(a, b);
  }

  #tally(eligible: ClusterSet, weights: string): Tally {
    return ensure(this.#tallies, `${eligible.id} ${weights}`, () => ({ replicas: new Map(), uncounted: [] }));
  }
}
