import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Liveness } from '../../../api/ledger/ledger.js';
import type { AdmittedCluster, RolloutRecord, RolloutStage } from '../../../api/source/rollout.js';
import { groupBy } from '../../../base/collections.js';
import type { ClusterRolloutStatus } from './cluster-status.js';
import { nextOpening } from './windows.js';

export interface RolloutCluster extends ClusterRolloutStatus {
  readonly name: string;
  /** The first stage that targets it. Without one, it comes after the last. */
  readonly stage: number;
  readonly liveness: Liveness;
  readonly timeZone: string | undefined;
}

/** Only these are waited for. The others catch up when they can. */
export const takesPart = ({ involved, liveness, suspended }: RolloutCluster): boolean =>
  involved && liveness === 'Reporting' && !suspended;

export const namesOf = (clusters: readonly RolloutCluster[]): string =>
  ClusterSet.of(clusters.map(({ name }) => name)).toString();

/** The clusters that may have a rollout's new revision, and how each has fared with it. */
export class UpdatedClusters {
  readonly #entries = new Map<string, AdmittedCluster>();

  constructor(
    recorded: RolloutRecord['admitted'],
    private readonly participants: readonly RolloutCluster[],
    private readonly deadlineMs: number,
    private readonly now: number,
  ) {
    const before = new Map(recorded.flatMap((group) => group.clusters.names.map((name) => [name, group] as const)));
    for (const cluster of participants) {
      const last = before.get(cluster.name);
      if (last) this.#entries.set(cluster.name, this.#next(cluster, last));
    }
  }

  /** A failure outlasts silence and failover. Otherwise a bad release would move on by taking down its own witness. */
  #next(cluster: RolloutCluster, { since, mark }: AdmittedCluster): AdmittedCluster {
    const { liveness, suspended, evicted, evicting, reported, healthy, failure, resizing } = cluster;
    if (suspended) return {};
    if (evicting === 'Unhealthy' || (evicting && mark === 'Failed') || (evicted && mark === 'Evicted'))
      return { mark: 'Evicted' };
    if (liveness !== 'Reporting') {
      if (mark === 'Failed' || mark === 'Vanished') return { mark };
      return reported && !healthy ? { mark: 'Vanished' } : {};
    }
    if (healthy) return resizing ? { mark: 'Resizing' } : {};
    const start = since ?? this.now;
    const overdue = this.now >= start + this.deadlineMs;
    if (mark === 'Failed' || (reported && (failure !== undefined || overdue))) return { since: start, mark: 'Failed' };
    return { since: start, mark: mark === 'Resizing' ? mark : undefined };
  }

  has({ name }: RolloutCluster): boolean {
    return this.#entries.has(name);
  }

  marked(mark: AdmittedCluster['mark']): RolloutCluster[] {
    return this.participants.filter(({ name }) => this.#entries.get(name)?.mark === mark);
  }

  /** Those that are admitted, there to be waited for, and not healthy. */
  unavailable(among = this.participants): RolloutCluster[] {
    return among.filter((cluster) => this.has(cluster) && takesPart(cluster) && !cluster.healthy);
  }

  /** When the first of these will have been unhealthy for too long. */
  deadlineOf(clusters: readonly RolloutCluster[]): number {
    return Math.min(...clusters.map(({ name }) => this.#entries.get(name)?.since ?? this.now)) + this.deadlineMs;
  }

  /** Why the rollout may go no further, if so. `proven` if an earlier stage has been healthy on this revision. */
  trouble(proven: boolean): string | undefined {
    const evicted = this.marked('Evicted');
    if (evicted.length > 0) return `It failed on ${namesOf(evicted)}, and failover has moved it away`;
    const failed = this.marked('Failed');
    const bad = [
      ...failed,
      ...this.unavailable().filter((cluster) => cluster.failure ?? this.now >= this.deadlineOf([cluster])),
    ];
    const why = bad.find(({ failure }) => failure)?.failure ?? 'it has not become healthy';
    if (bad.length > 0) return `On ${namesOf(bad)}, ${why}`;
    // A release that takes its cluster's agent down with it must not pass for an ordinary outage.
    const vanished = this.marked('Vanished');
    const verified = proven || this.participants.some((each) => this.has(each) && takesPart(each) && each.healthy);
    if (vanished.length === 0 || verified) return undefined;
    return `${namesOf(vanished)} fell silent after taking it, before any cluster was healthy on it`;
  }

  /** Admits as many of a stage's clusters as it allows. Gives the time at which a window opens for one that it had to leave out. */
  admit({ maxUnavailable, windows }: RolloutStage, clusters: readonly RolloutCluster[]): number {
    const limit =
      typeof maxUnavailable === 'number'
        ? maxUnavailable
        : Math.max(1, Math.floor((clusters.length * parseInt(maxUnavailable)) / 100));
    let room = limit - this.unavailable(clusters).length;
    let opensAt = Infinity;
    const outside = clusters.filter((cluster) => !this.has(cluster));
    for (const [timeZone, alike] of groupBy(outside, (cluster) => cluster.timeZone)) {
      const opening = nextOpening(windows, timeZone, this.now);
      for (const cluster of alike) {
        const { name, current, healthy } = cluster;
        // Where there is nothing to change, no window is needed.
        if (!current && opening > this.now) opensAt = Math.min(opensAt, opening);
        else if ((current && healthy) || room-- > 0) this.#entries.set(name, this.#next(cluster, {}));
      }
    }
    return opensAt;
  }

  get record(): RolloutRecord['admitted'] {
    return mergeGroups([...this.#entries].map(([name, entry]) => ({ ...entry, clusters: ClusterSet.of([name]) })));
  }
}

/** For a ledger that was rebuilt: whoever has the revision was admitted, and whoever last said that it is unhealthy has failed. */
export function inferAdmissions(participants: readonly RolloutCluster[]): RolloutRecord['admitted'] {
  return mergeGroups(
    participants
      .filter(({ involved, current }) => involved && current)
      .map(({ name, reported, healthy }) => ({
        clusters: ClusterSet.of([name]),
        mark: reported && !healthy ? ('Failed' as const) : undefined,
      })),
  );
}
