import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { isAboutRun } from '../../api/protocol/health-state.js';
import { ensure } from '../../base/collections.js';
import { type PlacementStatus, type StatusGroup, bySeverity } from './placement-status.js';

/** Collects the clusters of one resource into groups of equal status. */
export class StatusGrouper {
  readonly #clusters = new Map<PlacementStatus, string[]>();
  /** Maps the JSON of a status to the first object that had it, so that equal statuses share one key in `#clusters`. */
  readonly #byContent = new Map<string, PlacementStatus>();

  add(cluster: string, status: PlacementStatus): void {
    // Most statuses are shared constants, so look up by identity before paying for JSON.
    const clusters = this.#clusters.get(status) ?? this.#clustersWithEqual(status);
    clusters.push(cluster);
  }

  #clustersWithEqual(status: PlacementStatus): string[] {
    const first = ensure(this.#byContent, JSON.stringify(status), () => status);
    return ensure(this.#clusters, first, (): string[] => []);
  }

  /**
   * Returns one group for each distinct status. `all`, if given, must be the set of every added cluster. Usually all
   * clusters have the same status, and reusing that set saves sorting their names.
   */
  groups(all?: ClusterSet): StatusGroup[] {
    return [...this.#clusters].map(([status, names]) => ({
      ...status,
      clusters: names.length === all?.size ? all : ClusterSet.of(names),
    }));
  }
}

/**
 * Makes overlapping groups disjoint, and sorts them worst first. Each cluster keeps its worst status, and counts as
 * applied only if all its groups do.
 */
export function keepWorstPerCluster(groups: readonly StatusGroup[]): StatusGroup[] {
  if (groups.length < 2) return [...groups];
  const seen = new Set<string>();
  const unapplied = clustersOf(groups.filter(({ applied }) => !applied));
  const grouper = new StatusGrouper();
  // No commit waits for a CronJob's run, so one that has failed must not hide a change that is held back.
  const sorted = groups.toSorted((a, b) => Number(isAboutRun(a)) - Number(isAboutRun(b)) || bySeverity(a, b));
  for (const { clusters, ...status } of sorted) {
    const notApplied = { ...status, applied: false };
    for (const name of clusters.names) {
      if (!seen.has(name)) grouper.add(name, status.applied && unapplied.has(name) ? notApplied : status);
      seen.add(name);
    }
  }
  return [...groups.filter(({ clusters }) => clusters.size === 0), ...grouper.groups()].sort(bySeverity);
}
