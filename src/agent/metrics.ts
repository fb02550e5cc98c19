import { EVENT_REASONS, type EventReasonInfo } from '../api/protocol/reasons.js';
import { type WorkReport, isStuckDeletion } from '../api/protocol/report.js';
import type { Clock } from '../runtime/clock.js';
import type { Metrics } from '../runtime/metrics.js';
import { ROLES, type Agent } from './agent.js';
import { isFailure } from './apply/results.js';
import type { AgentEvent } from './report/events.js';

const WORK_STATES = ['Healthy', 'Unhealthy', 'Unknown', 'Waiting', 'Failed'] as const;

function stateOf(report: WorkReport): (typeof WORK_STATES)[number] {
  if (report.applied) return report.health;
  return isFailure(report) ? 'Failed' : 'Waiting';
}

const COUNTERS: Record<NonNullable<EventReasonInfo['counter']>, readonly [name: string, help: string]> = {
  applies: [
    'agent_applies_total',
    'Objects that the agent has written, by the reason of the Event. Drift is DriftRepaired.',
  ],
  removals: ['agent_removals_total', 'Objects that the agent has deleted or orphaned, by the reason of the Event.'],
  errors: [
    'agent_errors_total',
    'New failures, by the reason of the Event. A retry that fails the same way is not counted.',
  ],
};

/** Registers the agent's counters, and returns the function that raises them for each event. */
export function countEvents(metrics: Metrics): (event: AgentEvent) => void {
  const counters = new Map(
    Object.entries(COUNTERS).map(([id, [name, help]]) => [id, metrics.counter(name, help, ['reason'])]),
  );
  // Start every series at 0. Prometheus shows no increase for a series whose first sample is 1.
  for (const [reason, { counter = '' }] of Object.entries(EVENT_REASONS)) counters.get(counter)?.inc({ reason }, 0);
  return ({ reason }) => counters.get(EVENT_REASONS[reason].counter ?? '')?.inc({ reason });
}

/** Registers the agent's gauges. A standby reads nothing from the cluster, so it has only `agent_state`. */
export function describeAgent(
  metrics: Metrics,
  agent: Pick<Agent, 'role' | 'progress'>,
  clock: Pick<Clock, 'now'>,
): void {
  metrics.gauges(
    'agent_state',
    "Is 1 for the agent's current state (Leading, Standby or Disconnected), and 0 for the others.",
    ['state'],
    () => ROLES.map((state) => [{ state }, Number(state === agent.role)]),
  );
  metrics.gauge(
    'agent_accepted_epoch',
    'The ledger epoch of the last accepted work commit.',
    () => agent.progress?.stamp?.epoch,
  );
  metrics.gauge(
    'agent_accepted_sequence',
    "The ledger sequence of the last accepted work commit. It trails the hub's while later decisions change nothing here.",
    () => agent.progress?.stamp?.sequence,
  );
  metrics.gauge(
    'agent_work_refused',
    'Is 1 while the agent refuses the tip of its work branch.',
    () => agent.progress && Number(agent.progress.refusal !== undefined),
  );
  metrics.gauges(
    'agent_works',
    'The number of Works in this cluster, by state: Healthy, Unhealthy, Unknown, Waiting or Failed.',
    ['state'],
    () => {
      const works = agent.progress?.lastResult?.works;
      const found = [...(works?.values() ?? [])].map(stateOf);
      return works ? WORK_STATES.map((state) => [{ state }, found.filter((each) => each === state).length]) : [];
    },
  );
  metrics.gauge(
    'agent_stuck_deletions',
    'The number of deletions that have failed, or that began over five minutes ago.',
    () => agent.progress?.lastResult?.deletions.filter((each) => isStuckDeletion(each, clock.now())).length,
  );
}
