import { expect, it } from 'vitest';
import { changeBetween } from '../../../src/agent/report/changes.js';
import { takesTurns } from '../../../src/api/protocol/heartbeat-period.js';
import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { clock } from '../timer-clock.js';
import { WEB, startAgents, useVirtualTime } from './virtual-agents.js';

useVirtualTime();

it('keeps the most clusters that a period allows within the budget, when they start and change together', async () => {
  // At 120 pushes a minute, a 41st cluster would double the period.
  const { pushes, heartbeats, release, pass, shown } = startAgents(40, 40);
  await pass(60);
  expect(shown()).toEqual(new Set(['1 Healthy']));
  release(2);
  await pass(70);
  expect(shown()).toEqual(new Set(['2 Healthy']));
  await pass(60);

  const inMinuteFrom = (from) => pushes.filter((time) => time >= from && time < from + 60_000).length;
  expect(Math.max(...pushes.map(inMinuteFrom))).toBeLessThanOrEqual(120);
  const gaps = [...heartbeats.values()].flatMap((times) =>
    times.map((time, index) => (times[index + 1] ?? clock.elapsed()) - time),
  );
  // The hub calls a heartbeat late after two periods.
  expect(Math.max(...gaps)).toBeLessThan(1.5 * 40_000);
});

it('reports at once that a healthy workload has failed, and its recovery in turn', async () => {
  const { clusters, pass, shown } = startAgents(1, 320);
  while (!shown().has('1 Healthy')) await pass(1);
  await pass(15);
  clusters[0].setHealthy(WEB, false);
  await pass(3);
  expect(shown()).toEqual(new Set(['1 Unhealthy']));
  clusters[0].setHealthy(WEB, true);
  await pass(60);
  expect(shown()).toEqual(new Set(['1 Unhealthy']));
  await pass(140);
  expect(shown()).toEqual(new Set(['1 Healthy']));
});

it.each([
  [320, false, '1 Healthy'],
  [300, true, '1 Unhealthy'],
])('at a period of %i s follows a setting of %s for turns', async (period, takesTurns, soon) => {
  const { clusters, pass, shown } = startAgents(1, period, { takesTurns });
  while (!shown().has('1 Healthy')) await pass(1);
  await pass(15);
  clusters[0].setHealthy(WEB, false);
  await pass(15);
  clusters[0].setHealthy(WEB, true);
  await pass(15);
  expect(shown()).toEqual(new Set([soon]));
});

it('reports at once that its work branch was rewound', async () => {
  const { repository, release, pass, shown } = startAgents(1, 320);
  release(2);
  while (!shown().has('2 Healthy')) await pass(1);
  release(1);
  await pass(25);
  expect(readReport(repository.store, repository.refs.get(statusRef('edge-0'))).refusal?.reason).toBe('Stale');
});

it("takes a Job's claim and outcome for urgent, and not its counts", () => {
  const withShare = (share) => ({ status: {}, works: new Map([['job', { work: 'w', health: 'Unknown', share }]]) });
  const claimed = withShare({ id: 'a', state: 'Claimed' });
  const later = [{ succeeded: 1 }, { state: 'Complete' }, { id: 'b' }];
  expect(changeBetween(undefined, claimed)).toBe('Urgent');
  const changes = later.map((change) => changeBetween(claimed, withShare({ id: 'a', state: 'Claimed', ...change })));
  expect(changes).toEqual(['Counts', 'Urgent', 'Urgent']);
});

it('goes by the period where the settings say nothing of turns', () => {
  const periods = [2, 10, 20, 30, 60, 320, 600, 3600, 5120];
  expect(periods.filter((heartbeatSeconds) => takesTurns({ heartbeatSeconds }))).toEqual([20, 320, 5120]);
});
