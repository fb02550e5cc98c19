import type { Diagnostic } from '../api/diagnostics.js';
import type { Clock } from '../runtime/clock.js';
import type { HealthState, Watchdog } from '../runtime/health.js';
import type { Metrics } from '../runtime/metrics.js';
import { FleetGauges, countByLabel } from './fleet-gauges.js';
import { registerGatewayPushes } from './gateway/metrics.js';
import type { Hub, HubStep } from './hub.js';

const DECISION_BUCKETS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100];

/** Wraps the hub's steps, and reports their results to the health probes and to Prometheus. */
export class HubMonitor implements HealthState {
  readonly #errors: ReturnType<Metrics['counter']>;
  readonly #unconverged: ReturnType<Metrics['counter']>;
  readonly #decisions: ReturnType<Metrics['histogram']>;
  #last?: { readonly at: number; readonly diagnostics: readonly Diagnostic[] };

  constructor(
    private readonly hub: Pick<Hub, 'step' | 'view' | 'isActive' | 'gatewayPushes'>,
    private readonly monitoring: { readonly metrics: Metrics; readonly watchdog: Watchdog },
    private readonly clock: Pick<Clock, 'now' | 'elapsed'>,
  ) {
    const { metrics } = monitoring;
    this.#errors = metrics.counter('hub_errors_total', 'Steps of the hub that failed with an error.');
    this.#unconverged = metrics.counter(
      'hub_unconverged_decisions_total',
      'Decisions that did not converge within the limit of passes. Each also logs the warning NotConverged.',
    );
    const help = 'The duration of each step that had something to decide, not counting its waits for git.';
    this.#decisions = metrics.histogram('hub_decision_duration_seconds', help, DECISION_BUCKETS);
    metrics.gauge(
      'hub_last_step_timestamp_seconds',
      'When a step of the hub last succeeded, or 0 if none has yet.',
      () => (this.#last?.at ?? 0) / 1000,
    );
    metrics.gauge('hub_active', '0 while the hub is a standby, and otherwise 1.', () => Number(hub.isActive));
    metrics.gauge(
      'hub_gateway_unreachable',
      '1 while the active hub cannot reach itself at `Fleet.spec.gateway` and so may not fail a cluster over, otherwise 0.',
      () => Number(this.#last?.diagnostics.some(({ code }) => code === 'GatewayUnreachable') ?? false),
    );
    metrics.gauges(
      'hub_diagnostics',
      'Problems that the last step found, by severity: error or warning.',
      ['severity'],
      () =>
        countByLabel(
          'severity',
          ['error', 'warning'],
          (this.#last?.diagnostics ?? []).map(({ severity }) => severity),
        ),
    );
    registerGatewayPushes(metrics, () => hub.gatewayPushes);
    new FleetGauges(hub, clock).register(metrics);
  }

  get isStuck(): boolean {
    return this.monitoring.watchdog.isStuck;
  }

  /**
   * Ready from the first successful step on. A new pod with a wrong token therefore never replaces a working one, and a
   * later git outage takes no pod out of service.
   */
  get readiness(): HealthState['readiness'] {
    return this.#last
      ? { ready: true, why: 'The hub has read the repository.' }
      : { ready: false, why: 'The hub has not completed a step yet. See its log for the cause.' };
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
}
