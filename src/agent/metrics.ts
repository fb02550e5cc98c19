import { type WorkReport, isStuckDeletion } from '../api/protocol/report.js';
import type { Clock } from '../runtime/clock.js';
import type { Metrics } from '../runtime/metrics.js';
import { ROLES, type Agent } from './agent.js';
import { isFailure } from './apply/applier.js';
import { type AgentEvent, FAILURES, REMOVALS, WRITES, isAmong } from './report/events.js';

const WORK_STATES = ['Healthy', 'Unhealthy', 'Unknown', 'Waiting', 'Failed'] as const;

function stateOf(report: WorkReport): (typeof WORK_STATES)[number] {
  if (report.applied) return report.health;
  return isFailure(report) ? 'Failed' : 'Waiting';
}

/** Gives the function that counts what the agent does. */
export function countEvents(metrics: Metrics): (event: AgentEvent) => void {
  const counters = (
    [
      [WRITES, 'agent_applies_total', 'Objects written.'],
      [REMOVALS, 'agent_removals_total', 'Objects deleted, or let go.'],
      [FAILURES, 'agent_errors_total', 'New failures. A retry that fails alike is not counted.'],
    ] as const
  ).map(([reasons, name, help]) => {
    const counter = metrics.counter(name, help, ['reason']);
    // A series that starts at 1 shows no increase.
    for (const reason of reasons) counter.inc({ reason }, 0);
    return { reasons, counter };
  });
  return ({ reason }) => counters.find(({ reasons }) => isAmong(reasons, reason))?.counter.inc({ reason });
}

/** All but the role are absent on a standby, which knows nothing of the cluster. */
export function describeAgent(
  metrics: Metrics,
  agent: Pick<Agent, 'role' | 'progress'>,
  clock: Pick<Clock, 'now'>,
): void {
  metrics.gauges('agent_state', '1 for the state that it is in.', ['state'], () =>
    ROLES.map((state) => [{ state }, Number(state === agent.role)]),
  );
  metrics.gauge('agent_accepted_epoch', 'Of the work commit in force.', () => agent.progress?.stamp?.epoch);
  metrics.gauge('agent_accepted_sequence', 'Of the work commit in force.', () => agent.progress?.stamp?.sequence);
  metrics.gauge(
    'agent_work_refused',
    '1 while the tip of the work branch is refused.',
    () => agent.progress && Number(agent.progress.refusal !== undefined),
  );
  metrics.gauges('agent_works', 'Works, by state.', ['state'], () => {
    const works = agent.progress?.findings?.works;
    const found = [...(works?.values() ?? [])].map(stateOf);
    return works ? WORK_STATES.map((state) => [{ state }, found.filter((each) => each === state).length]) : [];
  });
  metrics.gauge(
    'agent_stuck_deletions',
    'Deletions that failed, or began over five minutes ago.',
    () => agent.progress?.findings?.deletions.filter((each) => isStuckDeletion(each, clock.now())).length,
  );
}
