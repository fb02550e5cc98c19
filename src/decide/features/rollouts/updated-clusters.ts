import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Liveness } from '../../../api/ledger/ledger.js';
import type { AdmittedCluster, RolloutRecord, RolloutStage } from '../../../api/source/rollout.js';
import { groupBy } from '../../../base/collections.js';
import { type ClusterRolloutStatus, describeFailure } from './cluster-status.js';
import { nextOpening } from './windows.js';

export interface RolloutCluster extends ClusterRolloutStatus {
  readonly name: string;
  /** The index of the first stage that targets the cluster. If none does, this is the number of stages. */
  readonly stage: number;
  readonly liveness: Liveness;
  readonly timeZone: string | undefined;
  /** How late the agent may report a failure. Absent if it reports one at once. */
  readonly failureDelayMs?: number;
  /** A newer report may have been lost, so the cluster's health proves nothing yet. */
  readonly isUnconfirmed?: boolean;
}

/**
 * Whether the Rollout waits for this cluster to become healthy. Silent and suspended clusters are skipped, and get the
 * new revision when they are back.
 */
export const isAwaited = ({ involved, liveness, suspended }: RolloutCluster): boolean =>
  involved && liveness === 'Reporting' && !suspended;

export const namesOf = (clusters: readonly RolloutCluster[]): string =>
  ClusterSet.of(clusters.map(({ name }) => name)).toString();

interface Timing {
  /** For how long a cluster may be unhealthy on the new revision before that counts as a failure. */
  readonly deadlineMs: number;
  readonly now: number;
}

/** The clusters that are admitted to a Rollout's new revision, and how that revision is doing on each. */
export class UpdatedClusters {
  /** Updates the recorded clusters from their current status. */
  static of(recorded: RolloutRecord['admitted'], clusters: readonly RolloutCluster[], timing: Timing): UpdatedClusters {
    const before = new Map(recorded.flatMap((group) => group.clusters.names.map((name) => [name, group] as const)));
    const entries = new Map<string, AdmittedCluster>();
    for (const cluster of clusters) {
      const last = before.get(cluster.name);
      if (last) entries.set(cluster.name, nextEntry(cluster, last, timing));
    }
    return new UpdatedClusters(entries, clusters, timing);
  }

  private constructor(
    private readonly entries: Map<string, AdmittedCluster>,
    private readonly clusters: readonly RolloutCluster[],
    private readonly timing: Timing,
  ) {}

  has({ name }: RolloutCluster): boolean {
    return this.entries.has(name);
  }

  marked(mark: AdmittedCluster['mark']): RolloutCluster[] {
    return this.clusters.filter(({ name }) => this.entries.get(name)?.mark === mark);
  }

  /** The admitted clusters that the Rollout waits for and that are not healthy. */
  unavailable(among = this.clusters): RolloutCluster[] {
    return among.filter((cluster) => this.has(cluster) && isAwaited(cluster) && !cluster.healthy);
  }

  /** The admitted clusters that the Rollout waits for, and whose reports may be out of date. */
  unconfirmed(): RolloutCluster[] {
    return this.clusters.filter((cluster) => cluster.isUnconfirmed && this.has(cluster) && isAwaited(cluster));
  }

  /** The time at which the first of these clusters will have been unhealthy for too long. */
  deadlineOf(clusters: readonly RolloutCluster[]): number {
    const { now, deadlineMs } = this.timing;
    return Math.min(...clusters.map(({ name }) => this.entries.get(name)?.since ?? now)) + deadlineMs;
  }

  /**
   * Why the Rollout must halt, if it must. `isProven` means that an earlier stage has been healthy on this revision.
   */
  reasonToHalt(isProven: boolean): string | undefined {
    const evicted = this.marked('Evicted');
    if (evicted.length > 0)
      return `The new revision failed on ${namesOf(evicted)}, and failover has moved the workload away`;
    const failed = [
      ...this.marked('Failed'),
      ...this.unavailable().filter((cluster) => cluster.failure ?? this.timing.now >= this.deadlineOf([cluster])),
    ];
    if (failed.length > 0) return describeFailed(failed);
    // A revision that takes down the cluster's agent must not be mistaken for an ordinary outage of that cluster.
    const vanished = this.marked('Vanished');
    const isHealthySomewhere =
      isProven || this.clusters.some((each) => this.has(each) && isAwaited(each) && each.healthy);
    if (vanished.length === 0 || isHealthySomewhere) return undefined;
    return `${namesOf(vanished)} fell silent after taking the new revision, before any cluster was healthy on it`;
  }

  /**
   * Admits as many of a stage's clusters as `maxUnavailable` and the windows allow. Returns the next time at which a
   * window opens for a cluster that had to be left out, or Infinity. Admitted clusters wait for a dependency on the
   * `needed` ones.
   */
  admit({ maxUnavailable, windows }: RolloutStage, clusters: readonly RolloutCluster[], needed: ClusterSet): number {
    const { now } = this.timing;
    const limit =
      typeof maxUnavailable === 'number'
        ? maxUnavailable
        : Math.max(1, Math.floor((clusters.length * parseInt(maxUnavailable)) / 100));
    const unavailable = this.unavailable(clusters);
    let room = this.unconfirmed().length > 0 ? -Infinity : limit - unavailable.length;
    // A cluster that only waits for a dependency gives its turn to the clusters that are to get the dependency.
    const lent = unavailable.filter(({ onlyWaits }) => onlyWaits).length;
    let opensAt = Infinity;
    const outside = clusters.filter((cluster) => !this.has(cluster));
    for (const [timeZone, alike] of groupBy(outside, (cluster) => cluster.timeZone)) {
      const opening = nextOpening(windows, timeZone, now);
      for (const cluster of alike) {
        const { name, current, healthy } = cluster;
        // A cluster that the revision does not change needs no window.
        if (!current && opening > now) opensAt = Math.min(opensAt, opening);
        else if (current && healthy) this.entries.set(name, nextEntry(cluster, {}, this.timing));
        else if (room + (needed.has(name) ? lent : 0) > 0) {
          this.entries.set(name, nextEntry(cluster, {}, this.timing));
          room--;
        }
      }
    }
    return opensAt;
  }

  toRecord(): RolloutRecord['admitted'] {
    return mergeGroups([...this.entries].map(([name, entry]) => ({ ...entry, clusters: ClusterSet.of([name]) })));
  }
}

/** Gives one cause: a failure that waiting will not fix, if there is one, and then the one on the most clusters. */
function describeFailed(failed: readonly RolloutCluster[]): string {
  const clusters = [...new Set(failed)];
  const certain = clusters.filter(({ failure }) => failure);
  const groups = [...groupBy(certain.length > 0 ? certain : clusters, describeFailure)];
  const [why, alike] = groups.reduce((most, group) => (group[1].length > most[1].length ? group : most));
  const named = new Set(alike);
  const others = clusters.filter((cluster) => !named.has(cluster));
  return `On ${namesOf(alike)}, ${why}${others.length > 0 ? `. The revision has also failed on ${namesOf(others)}` : ''}`;
}

/**
 * A failure stays on record when the cluster goes silent or the workload is evicted. Otherwise a bad revision that
 * takes down its canary cluster would count as having passed that stage.
 */
function nextEntry(cluster: RolloutCluster, last: AdmittedCluster, timing: Timing): AdmittedCluster {
  const { liveness, suspended, evicted, evicting, reported, healthy } = cluster;
  const { mark } = last;
  if (suspended) return {};
  if (evicting === 'Unhealthy' || (evicting && mark === 'Failed') || (evicted && mark === 'Evicted'))
    return { mark: 'Evicted' };
  if (liveness === 'Reporting') return nextReportingEntry(cluster, last, timing);
  if (mark === 'Failed' || mark === 'Vanished') return { mark };
  return reported && !healthy ? { mark: 'Vanished' } : {};
}

function nextReportingEntry(
  { reported, healthy, onlyWaits, failure, resizing }: RolloutCluster,
  { since: recorded, mark }: AdmittedCluster,
  { deadlineMs, now }: Timing,
): AdmittedCluster {
  if (healthy) return resizing ? { mark: 'Resizing' } : {};
  // The deadline is for the revision, which has not had its turn yet.
  if (onlyWaits) return {};
  const since = recorded ?? now;
  const hasFailed = mark === 'Failed' || (reported && (failure !== undefined || now >= since + deadlineMs));
  return { since, mark: hasFailed ? 'Failed' : mark === 'Resizing' ? mark : undefined };
}

/**
 * After a recovery, each cluster that has the new revision counts as admitted, and as failed if it last reported
 * unhealthy.
 */
export function inferAdmitted(clusters: readonly RolloutCluster[]): RolloutRecord['admitted'] {
  return mergeGroups(
    clusters
      .filter(({ involved, current }) => involved && current)
      .map(({ name, reported, healthy }) => ({
        clusters: ClusterSet.of([name]),
        mark: reported && !healthy ? ('Failed' as const) : undefined,
      })),
  );
}
