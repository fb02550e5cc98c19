import type { Diagnostic } from '../api/diagnostics.js';
import { clustersOf } from '../api/ledger/cluster-set.js';
import type { Ledger, Liveness } from '../api/ledger/ledger.js';
import { isStuckDeletion } from '../api/protocol/report.js';
import { ROLLOUT_STATES } from '../api/source/rollout.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Clock } from '../runtime/clock.js';
import type { HealthState, Watchdog } from '../runtime/health.js';
import type { Metrics, Sample } from '../runtime/metrics.js';
import { FleetStatus } from '../status/fleet-status.js';
import { PLACEMENT_STATES, type PlacementState } from '../status/progress/placement-status.js';
import { resourceStatusesOf } from '../status/progress/resource-status.js';
import { readFailuresOf } from '../status/read/read-failures.js';
import type { Hub, HubStep } from './hub.js';

const LIVENESS: readonly Liveness[] = ['Reporting', 'Silent', 'NeverReported'];
const DECISION_BUCKETS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100];

/** Takes the hub's steps, and tells probes and Prometheus how they went. */
export class HubMonitor implements HealthState {
  readonly #errors: ReturnType<Metrics['counter']>;
  readonly #unconverged: ReturnType<Metrics['counter']>;
  readonly #decisions: ReturnType<Metrics['histogram']>;
  #last?: { readonly at: number; readonly diagnostics: readonly Diagnostic[] };
  /** Worked out at the first scrape of each view, so that no decision waits for it. */
  #seen?: { readonly view: HubView; readonly fleet: FleetStatus; placements?: Sample[] };

  constructor(
    private readonly hub: Pick<Hub, 'step' | 'view'>,
    private readonly monitoring: { readonly metrics: Metrics; readonly watchdog: Watchdog },
    private readonly clock: Pick<Clock, 'now' | 'elapsed'>,
  ) {
    const { metrics } = monitoring;
    this.#errors = metrics.counter('hub_errors_total', 'Steps that failed.');
    this.#unconverged = metrics.counter('hub_unconverged_decisions_total', 'Decisions that ran out of rounds.');
    const help = 'The time of each step that had something to decide, without its waits for git.';
    this.#decisions = metrics.histogram('hub_decision_duration_seconds', help, DECISION_BUCKETS);
    metrics.gauge(
      'hub_last_step_timestamp_seconds',
      'When a step last succeeded, or 0.',
      () => (this.#last?.at ?? 0) / 1000,
    );
    metrics.gauges('hub_diagnostics', 'Problems that the last step found.', ['severity'], () =>
      tally(
        'severity',
        ['error', 'warning'],
        (this.#last?.diagnostics ?? []).map(({ severity }) => severity),
      ),
    );
    this.#describeLedger(metrics);
    this.#describeClusters(metrics);
  }

  get isStuck(): boolean {
    return this.monitoring.watchdog.isStuck;
  }

  /** A hub with a wrong token never replaces one that works, and an outage later on takes none out of service. */
  get readiness(): HealthState['readiness'] {
    return this.#last
      ? { ready: true, why: 'It has read the repository.' }
      : { ready: false, why: 'No step has succeeded yet. See the log.' };
  }

  async step(signal?: AbortSignal): Promise<HubStep> {
    const { hub, clock } = this;
    const { watchdog } = this.monitoring;
    const busyMs = (): number => clock.elapsed() - watchdog.waitedMs;
    const [view, startMs] = [hub.view, busyMs()];
    try {
      const step = await watchdog.watch(() => hub.step(signal));
      if (hub.view !== view) this.#decisions.observe((busyMs() - startMs) / 1000);
      if (hub.view !== view && step.diagnostics.some(({ code }) => code === 'NotConverged')) this.#unconverged.inc();
      this.#last = { at: clock.now(), diagnostics: step.diagnostics };
      return step;
    } catch (error) {
      this.#errors.inc();
      throw error;
    }
  }

  #look(): { readonly fleet: FleetStatus; placements?: Sample[] } | undefined {
    const { view } = this.hub;
    if (!view?.ledger) return undefined;
    if (this.#seen?.view !== view)
      this.#seen = { view, fleet: new FleetStatus(view.ledger, view.reports, readFailuresOf(view)) };
    return this.#seen;
  }

  #describeLedger(metrics: Metrics): void {
    const gauge = (name: string, help: string, read: (ledger: Ledger) => number): void =>
      metrics.gauge(name, help, () => this.hub.view?.ledger && read(this.hub.view.ledger));
    gauge('hub_ledger_epoch', 'Raised by each recovery.', ({ epoch }) => epoch);
    gauge('hub_ledger_sequence', 'Raised by each decision.', ({ sequence }) => sequence);
    gauge('hub_source_refused', '1 while the tip of the source branch is refused.', ({ refused }) => Number(!!refused));
    gauge(
      'hub_held_deletions',
      'Deletions that wait for an approval, one for each resource and cluster.',
      heldDeletions,
    );
    gauge('hub_lost_shares', 'Lost shares of the Jobs in the source.', lostShares);
    metrics.gauges('hub_rollouts', 'Rollouts, by state.', ['state'], () => {
      const rollouts = this.hub.view?.ledger?.rollouts;
      return rollouts
        ? tally(
            'state',
            ROLLOUT_STATES,
            [...rollouts.values()].map(({ state }) => state),
          )
        : [];
    });
    metrics.gauges('hub_placements', 'Pairs of a resource and a cluster, by state.', ['state'], () => {
      const seen = this.#look();
      return seen ? (seen.placements ??= placements(seen.fleet)) : [];
    });
  }

  #describeClusters(metrics: Metrics): void {
    metrics.gauges('hub_clusters', 'Clusters in the source, by liveness.', ['liveness'], () => {
      const members = this.hub.view?.ledger?.members;
      const staying = [...(members?.values() ?? [])].filter(({ leaving }) => !leaving);
      return members
        ? tally(
            'liveness',
            LIVENESS,
            staying.map(({ liveness }) => liveness),
          )
        : [];
    });
    const each = (name: string, help: string, read: (fleet: FleetStatus, cluster: string) => number): void =>
      metrics.gauges(name, help, ['cluster'], () => {
        const fleet = this.#look()?.fleet;
        return fleet ? [...fleet.ledger.members.keys()].map((cluster) => [{ cluster }, read(fleet, cluster)]) : [];
      });
    each('hub_cluster_silent', '1 if its heartbeats have stopped.', ({ ledger }, cluster) =>
      Number(ledger.members.get(cluster)?.liveness === 'Silent'),
    );
    each('hub_cluster_work_refused', '1 while its agent refuses its work branch.', ({ reports }, cluster) =>
      Number(reports.get(cluster)?.refusal !== undefined),
    );
    each(
      'hub_cluster_stuck_deletions',
      'Deletions that failed, or began over five minutes ago.',
      (fleet, cluster) =>
        (fleet.reportOf(cluster)?.deletions ?? []).filter((one) => isStuckDeletion(one, this.clock.now())).length,
    );
  }
}

/** Every value is listed, so that one that nothing has is 0 and not absent. */
function tally(label: string, values: readonly string[], found: readonly string[]): Sample[] {
  return values.map((value) => [{ [label]: value }, found.filter((each) => each === value).length]);
}

function heldDeletions({ bindings }: Ledger): number {
  let count = 0;
  for (const { waits } of bindings.values())
    count += clustersOf(waits.filter(({ gate }) => gate === 'HeldDeletion')).size;
  return count;
}

function lostShares({ runs }: Ledger): number {
  const current = [...runs.values()].filter(({ removedAt }) => removedAt === undefined);
  return current.flatMap(({ shares }) => shares.filter(({ state }) => state === 'Lost')).length;
}

function placements(fleet: FleetStatus): Sample[] {
  const counts = new Map<PlacementState, number>();
  for (const { groups } of resourceStatusesOf(fleet)) {
    // A resource that fits no cluster counts once.
    for (const { state, clusters } of groups) counts.set(state, (counts.get(state) ?? 0) + (clusters.size || 1));
  }
  return PLACEMENT_STATES.map((state) => [{ state }, counts.get(state) ?? 0]);
}
