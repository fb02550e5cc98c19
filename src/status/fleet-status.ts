import { ClusterSet, clustersOf, restrictGroups } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, type ReleasedGroup, objectKeyOf } from '../api/ledger/ledger.js';
import type { Run } from '../api/protocol/jobs.js';
import type { Report } from '../api/protocol/report.js';
import { groupBy } from '../base/collections.js';
import { compareText } from '../base/json.js';
import { shareKeyOf } from '../decide/features/jobs/identity.js';
import { currentReports } from '../decide/members/members.js';
import type { ClusterItem } from '../kinds/interpreter.js';
import { type ShareStatus, jobItem, shareStatus } from './features/jobs.js';
import type { ReadFailure } from './read/read-failures.js';

/**
 * The ledger and the reports, read together. Status is worked out here each time and stored nowhere, so a cluster that
 * has left cannot linger in it.
 */
export class FleetStatus {
  /** The members that have not left. */
  readonly clusters: ClusterSet;
  readonly #current: ReadonlyMap<string, Report>;

  constructor(
    readonly ledger: Ledger,
    readonly reports: ReadonlyMap<string, Report>,
    readonly readFailures: ReadonlyMap<string, ReadFailure> = new Map(),
  ) {
    this.clusters = ClusterSet.of(
      [...ledger.members.values()].filter(({ leaving }) => /* mutant: not-leaving */ !leaving).map(({ name }) => name),
    );
    this.#current = currentReports(ledger, reports);
  }

  reportOf(cluster: string): Report | undefined {
    return this.#current.get(cluster);
  }

  released(binding: Binding): ReleasedGroup[] {
    return restrictGroups(binding.released, this.clusters);
  }

  /** What one cluster says of one Work. A word on an older Work, or from a silent cluster, is never passed off as news. */
  itemOf(binding: Binding, group: ReleasedGroup, clusterName: string): ClusterItem {
    const entry = this.#current.get(clusterName)?.works.get(objectKeyOf(binding, group));
    // A share's Work changes as the hub acknowledges its progress, which asks nothing new of the cluster.
    const sameShare = entry?.share !== undefined && entry.share.id === group.work.work.share?.id;
    const isCurrent = entry !== undefined && (entry.work === group.work.id || sameShare);
    const spot = this.readFailures.get(clusterName);
    if (spot)
      return { clusterName, applied: isCurrent && entry.applied, appliedMessage: spot.message, health: 'Unknown' };
    if (!isCurrent) {
      const refusal = this.reports.get(clusterName)?.refusal;
      const appliedMessage = refusal ? `The agent refuses its work branch: ${refusal.message}` : 'Not applied yet';
      return { clusterName, applied: false, appliedMessage, health: 'Unknown' };
    }
    const { applied, message, reason, health, status } = entry;
    if (this.ledger.members.get(clusterName)?.liveness === 'Silent') {
      return { clusterName, applied, appliedMessage: 'The cluster has stopped reporting', health: 'Unknown' };
    }
    return { clusterName, applied, appliedMessage: message ?? reason, health, status };
  }

  /** One item for each cluster that has the resource, by name. */
  items(binding: Binding): ClusterItem[] {
    const run = this.runOf(binding);
    if (run) return this.#jobItems(binding, run);
    return this.released(binding)
      .flatMap((group) => group.clusters.names.map((cluster) => this.itemOf(binding, group, cluster)))
      .sort((a, b) => compareText(a.clusterName, b.clusterName));
  }

  runOf(binding: Binding | undefined): Run | undefined {
    return this.ledger.runs.get(binding?.run ?? '');
  }

  /** Every share that a run has had. What was done on a cluster that has left still counts as done. */
  shares(run: Run): ShareStatus[] {
    return run.shares.map((share) => {
      const entry = this.#current.get(share.cluster)?.works.get(shareKeyOf(run, share));
      const silent =
        this.ledger.members.get(share.cluster)?.liveness === 'Silent' || this.readFailures.has(share.cluster);
      return shareStatus(run, share, entry, silent);
    });
  }

  #jobItems(binding: Binding, run: Run): ClusterItem[] {
    const released = this.released(binding);
    const shares = groupBy(this.shares(run), ({ cluster }) => cluster);
    const open = released.filter(({ work }) => work.work.share?.phase !== 'Closed');
    const pending = groupBy(
      open.flatMap((group) => group.clusters.names.map((cluster) => this.itemOf(binding, group, cluster))),
      ({ clusterName }) => clusterName,
    );
    return clustersOf(released).names.map((cluster) => {
      const items = pending.get(cluster) ?? [];
      return jobItem(cluster, shares.get(cluster) ?? [], items.find(({ applied }) => !applied) ?? items[0]);
    });
  }

  /** Whether the resource is wanted somewhere, and its clusters have applied just what is wanted. */
  isFullyApplied(binding: Binding, items = this.items(binding)): boolean {
    const waiting = clustersOf(binding.waits.filter(({ gate }) => gate !== 'Policy' && gate !== 'Eviction')).intersect(
      this.clusters,
    );
    const placed = clustersOf(this.released(binding));
    return (
      placed.size > 0 &&
      waiting.size === 0 &&
      clustersOf(binding.target).intersect(this.clusters) === placed &&
      items.every(({ applied }) => applied)
    );
  }
}
