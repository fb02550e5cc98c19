import type { Metrics } from '../../runtime/metrics.js';

/** How the pushes for a gateway are going. */
export interface GatewayPushes {
  /** By class, since the process started. */
  readonly sent: Readonly<Record<string, number>>;
  /** The time of the last commit of `gitmada/state`, or 0. */
  readonly storedAt: number;
  readonly budgetLeft: number;
  readonly decisionWaitMs: number;
  /** Clusters with a report that has not landed. The agents of the `awaited` ones wait for that. */
  readonly reports: number;
  readonly awaited: number;
  readonly oldestMs: number;
}

/** `read` returns undefined for a fleet without a gateway, which has none of these series. */
export function registerGatewayPushes(metrics: Metrics, read: () => GatewayPushes | undefined): void {
  const gauge = (name: string, help: string, of: (pushes: GatewayPushes) => number): void =>
    metrics.gauge(name, help, () => {
      const pushes = read();
      return pushes && of(pushes);
    });
  metrics.counters(
    'gateway_pushes_total',
    "The hub's pushes to the source's repository, failed ones too. The class is Urgent, Decision, Report or Other.",
    ['class'],
    () => Object.entries(read()?.sent ?? {}).map(([name, count]) => [{ class: name }, count]),
  );
  gauge(
    'gateway_last_push_timestamp_seconds',
    'When any hub last pushed `gitmada/state`, or 0. An idle gateway does so every minute.',
    (each) => each.storedAt / 1000,
  );
  gauge('gateway_push_budget_left', 'How many pushes `pushesPerMinute` allows right now.', (each) => each.budgetLeft);
  gauge(
    'gateway_decision_wait_seconds',
    'For how long a decision has been waiting for its push, or 0.',
    (each) => each.decisionWaitMs / 1000,
  );
  gauge('gateway_pending_reports', 'Clusters whose latest report is not on the git host yet.', (each) => each.reports);
  gauge(
    'gateway_pending_job_reports',
    "Of those, the clusters whose agent waits because the report has a Job's claim, count or outcome.",
    (each) => each.awaited,
  );
  gauge(
    'gateway_oldest_pending_report_seconds',
    'For how long the oldest report has been waiting to reach the git host, or 0.',
    (each) => each.oldestMs / 1000,
  );
}
