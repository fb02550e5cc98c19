import type { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Assignment } from '../api/ledger/ledger.js';
import { ensure, groupBy } from '../base/collections.js';
import type { RankedCluster } from './divide.js';
import type { TieBreak } from './webster.js';

/** How many replicas a cluster may be ahead of its equals before it loses ties. */
const LEAD_LIMIT = 16;

interface Tally {
  readonly replicas: Map<string, number>;
  readonly uncounted: (readonly Assignment[])[];
}

/**
 * Keeps the hash's luck within bounds. On its own it leaves one of three equal clusters over 20% off its share of 300
 * workloads for about 3% of sets of names. Only workloads with the same clusters and weights count against each other.
 */
export class TieBalancer {
  readonly #tallies = new Map<string, Tally>();

  /** `weights` is any text that differs when the weights do. Nothing is counted until a tie has to be broken. */
  record(eligible: ClusterSet, weights: string, assignments: readonly Assignment[]): void {
    this.#tally(eligible, weights).uncounted.push(assignments);
  }

  /** `tieBreak`, but with the clusters that are far ahead of others of their weight last. */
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
