import { type ClusterSet, clustersOf } from '../api/ledger/cluster-set.js';
import type { Cohorts } from './record/record.js';

/** For how long some clusters have been in a condition, longest first. */
export type Ages = readonly { readonly clusters: ClusterSet; readonly ageMs: number }[];

/** Measures how long conditions last, from one look at the fleet to the next. A timer that is not read is reset. */
export class Timers {
  readonly running = new Map<string, Cohorts>();
  /** A timer is about to run out, so the fleet should be looked at again soon, even if it does not change. */
  isClose = false;

  constructor(
    private readonly earlier: ReadonlyMap<string, Cohorts>,
    private readonly now: number,
  ) {}

  /** `clusters` are those that are in the condition now. */
  agesOf(condition: string, clusters: ClusterSet): Ages {
    const kept = (this.earlier.get(condition) ?? []).map(({ clusters: before, since }) => ({
      clusters: before.intersect(clusters),
      since: Math.min(since, this.now),
    }));
    const cohorts = [...kept, { clusters: clusters.minus(clustersOf(kept)), since: this.now }].filter(
      (cohort) => cohort.clusters.size > 0,
    );
    if (cohorts.length > 0) this.running.set(condition, cohorts);
    return cohorts.map(({ clusters, since }) => ({ clusters, ageMs: this.now - since }));
  }
}

export const olderThan = (ages: Ages, ms: number): ClusterSet => clustersOf(ages.filter(({ ageMs }) => ageMs >= ms));
