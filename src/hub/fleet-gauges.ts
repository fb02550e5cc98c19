import { clustersOf } from '../api/ledger/cluster-set.js';
import type { Ledger, Liveness } from '../api/ledger/ledger.js';
import { isStuckDeletion } from '../api/protocol/report.js';
import { ROLLOUT_STATES } from '../api/source/rollout.js';
import { deletionApprovalGate } from '../decide/gates/deletion-approval.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Clock } from '../runtime/clock.js';
import type { Metrics, Sample } from '../runtime/metrics.js';
import { FleetStatus } from '../status/fleet-status.js';
import { PLACEMENT_STATES, type PlacementState } from '../status/progress/placement-status.js';
import { type ResourceStatus, resourceStatusesOf } from '../status/progress/resource-status.js';
import { readFailuresOf } from '../status/read/read-failures.js';
import { MAX_PROBLEM_SERIES, OTHER, PROBLEM_LABELS, problemSeries } from './problem-series.js';

const LIVENESS: readonly Liveness[] = ['Reporting', 'Silent', 'NeverReported'];

interface CachedStatus {
  readonly view: HubView;
  readonly fleet: FleetStatus;
  samples?: { readonly placements: Sample[]; readonly problems: Sample[] };
}

/** The gauges that describe the fleet. Each is computed from the hub's latest view when Prometheus scrapes it. */
export class FleetGauges {
  /**
   * The fleet's status for the current view. It is computed at the first scrape, so that it never delays a decision.
   */
  #statusCache?: CachedStatus;

  constructor(
    private readonly hub: { readonly view: HubView | undefined },
    private readonly clock: Pick<Clock, 'now'>,
  ) {}

  register(metrics: Metrics): void {
    this.#registerLedgerMetrics(metrics);
    this.#registerClusterMetrics(metrics);
  }

  #fleetStatus(): CachedStatus | undefined {
    const { view } = this.hub;
    if (!view?.ledger) return undefined;
    if (this.#statusCache?.view !== view)
      this.#statusCache = { view, fleet: new FleetStatus(view.ledger, view.reports, readFailuresOf(view)) };
    return this.#statusCache;
  }

  #registerLedgerMetrics(metrics: Metrics): void {
    const gauge = (name: string, help: string, read: (ledger: Ledger) => number): void =>
      metrics.gauge(name, help, () => this.hub.view?.ledger && read(this.hub.view.ledger));
    gauge('hub_ledger_epoch', 'The epoch of the ledger. Each recovery raises it.', ({ epoch }) => epoch);
    gauge(
      'hub_ledger_sequence',
      'The sequence number of the last decision. Each decision raises it.',
      ({ sequence }) => sequence,
    );
    gauge('hub_source_refused', '1 while the hub refuses the tip of the source branch, otherwise 0.', ({ refused }) =>
      Number(!!refused),
    );
    gauge(
      'hub_held_deletions',
      'Deletions that are waiting for an approval, counted once for each resource and cluster.',
      heldDeletions,
    );
    gauge('hub_lost_shares', 'Shares in the state Lost, of the Jobs that are in the source.', lostShares);
    metrics.gauges('hub_rollouts', `Rollouts, by state: ${ROLLOUT_STATES.join(', ')}.`, ['state'], () => {
      const rollouts = this.hub.view?.ledger?.rollouts;
      return rollouts
        ? countByLabel(
            'state',
            ROLLOUT_STATES,
            [...rollouts.values()].map(({ state }) => state),
          )
        : [];
    });
    metrics.gauges(
      'hub_placements',
      `Pairs of a resource and a cluster, by state: ${PLACEMENT_STATES.join(', ')}.`,
      ['state'],
      () => this.#samples()?.placements ?? [],
    );
    metrics.gauges(
      'hub_problems',
      `Placements that are Failed, Unhealthy, or Held for a person. The impact is Outage, Partial, UpdateStuck or empty. Only problems have a series, and beyond ${MAX_PROBLEM_SERIES} series, clusters and then namespaces are merged as ${OTHER}.`,
      PROBLEM_LABELS,
      () => this.#samples()?.problems ?? [],
    );
  }

  #samples(): CachedStatus['samples'] {
    const status = this.#fleetStatus();
    if (!status || status.samples) return status?.samples;
    const statuses = resourceStatusesOf(status.fleet);
    return (status.samples = { placements: placements(statuses), problems: problemSeries(statuses) });
  }

  #registerClusterMetrics(metrics: Metrics): void {
    metrics.gauges('hub_clusters', `Clusters in the source, by liveness: ${LIVENESS.join(', ')}.`, ['liveness'], () => {
      const members = this.hub.view?.ledger?.members;
      const staying = [...(members?.values() ?? [])].filter(({ leaving }) => !leaving);
      return members
        ? countByLabel(
            'liveness',
            LIVENESS,
            staying.map(({ liveness }) => liveness),
          )
        : [];
    });
    const each = (name: string, help: string, read: (fleet: FleetStatus, cluster: string) => number): void =>
      metrics.gauges(name, help, ['cluster'], () => {
        const fleet = this.#fleetStatus()?.fleet;
        return fleet ? [...fleet.ledger.members.keys()].map((cluster) => [{ cluster }, read(fleet, cluster)]) : [];
      });
    each(
      'hub_cluster_silent',
      '1 while the heartbeats of the cluster have stopped, otherwise 0.',
      ({ ledger }, cluster) => Number(ledger.members.get(cluster)?.liveness === 'Silent'),
    );
    each(
      'hub_cluster_work_refused',
      '1 while the agent of the cluster refuses its work branch, otherwise 0.',
      ({ reports }, cluster) => Number(reports.get(cluster)?.refusal !== undefined),
    );
    each(
      'hub_cluster_stuck_deletions',
      'Deletions in the cluster that failed, or began over five minutes ago.',
      (fleet, cluster) =>
        (fleet.reportOf(cluster)?.deletions ?? []).filter((one) => isStuckDeletion(one, this.clock.now())).length,
    );
  }
}

/** Returns a sample for every one of `values`, so that a series shows 0 instead of disappearing. */
export function countByLabel(label: string, values: readonly string[], found: readonly string[]): Sample[] {
  return values.map((value) => [{ [label]: value }, found.filter((each) => each === value).length]);
}

function heldDeletions({ bindings }: Ledger): number {
  let count = 0;
  for (const { waits } of bindings.values())
    count += clustersOf(waits.filter((wait) => deletionApprovalGate.matches(wait))).size;
  return count;
}

function lostShares({ runs }: Ledger): number {
  const current = [...runs.values()].filter(({ removedAt }) => removedAt === undefined);
  return current.flatMap(({ shares }) => shares.filter(({ state }) => state === 'Lost')).length;
}

function placements(statuses: readonly ResourceStatus[]): Sample[] {
  const counts = new Map<PlacementState, number>();
  for (const { groups } of statuses) {
    // A resource that no cluster can take has an empty set of clusters. Count it once, so that it shows in the metric.
    for (const { state, clusters } of groups) counts.set(state, (counts.get(state) ?? 0) + (clusters.size || 1));
  }
  return PLACEMENT_STATES.map((state) => [{ state }, counts.get(state) ?? 0]);
}
