import { ClusterSet, clustersOf, restrictGroups } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, type ReleasedGroup, type Wait, objectKeyOf } from '../api/ledger/ledger.js';
import type { Run } from '../api/protocol/jobs.js';
import type { Report } from '../api/protocol/report.js';
import { groupBy } from '../base/collections.js';
import { compareText } from '../base/json.js';
import { evictionWaits } from '../decide/features/failover/waits.js';
import { shareKeyOf } from '../decide/features/jobs/identity.js';
import { currentReports } from '../decide/members/members.js';
import { policyWaits } from '../decide/place/claims.js';
import type { ClusterItem } from '../kinds/interpreter.js';
import { type ShareStatus, jobItem, shareStatus } from './features/jobs.js';
import type { ReadFailure } from './read/read-failures.js';

/**
 * Combines the ledger (what each cluster should run) with the agents' reports (what it does run). Aggregated status is
 * computed on demand and never stored, so a cluster that has left the fleet cannot linger in it.
 */
export class FleetStatus {
  /** The member clusters, without those that are leaving the fleet. */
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

  /**
   * The cluster's report. Undefined if there is none, or if it was written before the cluster left the fleet and joined
   * again.
   */
  reportOf(cluster: string): Report | undefined {
    return this.#current.get(cluster);
  }

  /** The Works that the hub has released for a binding, leaving out the clusters that are leaving the fleet. */
  released(binding: Binding): ReleasedGroup[] {
    return restrictGroups(binding.released, this.clusters);
  }

  /**
   * The status of one Work on one cluster. A report about an older Work counts as not applied, and the health that a
   * silent cluster last reported counts as unknown.
   */
  itemOf(binding: Binding, group: ReleasedGroup, clusterName: string): ClusterItem {
    const entry = this.#current.get(clusterName)?.works.get(objectKeyOf(binding, group));
    // The hub rewrites the Work of a Job share to acknowledge the share's progress, which changes the Work's id. The
    // new Work asks nothing new of the cluster, so a report with the same share id is still current.
    const sameShare = entry?.share !== undefined && entry.share.id === group.work.work.share?.id;
    const isCurrent = entry !== undefined && (entry.work === group.work.id || sameShare);
    const failure = this.readFailures.get(clusterName);
    if (failure)
      return { clusterName, applied: isCurrent && entry.applied, appliedMessage: failure.message, health: 'Unknown' };
    if (!isCurrent) {
      const refusal = this.reports.get(clusterName)?.refusal;
      const appliedMessage = refusal ? describeWorkRefusal(refusal) : 'Not applied yet';
      return { clusterName, applied: false, appliedMessage, health: 'Unknown' };
    }
    const { applied, message, reason, health, status } = entry;
    if (this.ledger.members.get(clusterName)?.liveness === 'Silent') {
      return { clusterName, applied, appliedMessage: 'The cluster has stopped reporting', health: 'Unknown' };
    }
    return { clusterName, applied, appliedMessage: message ?? reason, health, status };
  }

  /** The status of a resource on each cluster that has it, sorted by cluster name. */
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

  /**
   * The status of every share that a Job's run has had, including shares on clusters that have since left the fleet.
   */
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

  /**
   * Karmada's FullyApplied condition: the resource is released to exactly its target clusters, no gate holds a change,
   * and every cluster has applied it.
   */
  isFullyApplied(binding: Binding, items = this.items(binding)): boolean {
    const waiting = clustersOf(holdsOf(binding)).intersect(this.clusters);
    const placed = clustersOf(this.released(binding));
    return (
      placed.size > 0 &&
      waiting.size === 0 &&
      clustersOf(binding.target).intersect(this.clusters) === placed &&
      items.every(({ applied }) => applied)
    );
  }
}

/** The waits that keep a change from a cluster. */
export function holdsOf({ waits }: Binding): Wait[] {
  return waits.filter((wait) => !policyWaits.matches(wait) && !evictionWaits.matches(wait));
}

export function describeWorkRefusal({ message }: NonNullable<Report['refusal']>): string {
  return `The agent refuses its work branch: ${message}`;
}
