// Real agents on model clusters and a repository in memory, in virtual time.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, it, onTestFinished, vi } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { isUrgent } from '../../../src/agent/report/schedule.js';
import { takesTurns } from '../../../src/api/protocol/heartbeat-period.js';
import { heartbeatRef, statusRef, workRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import { writeWorkCommit, writeWorkTree } from '../../../src/state/work-branch.js';
import { encodeWork } from '../../../src/state/work-file.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { MemoryRepository } from '../../simulation/model/repository.js';
import { deployment } from '../../support/manifests.js';
import { clock } from '../timer-clock.js';

const WEB = 'apps/Deployment/default/web';

beforeEach(() => void vi.useFakeTimers({ now: Date.parse('2030-01-01T00:00:00Z') }));
afterEach(() => void vi.useRealTimers());

/** They all start in one instant, and so poll in step. */
function startAgents(count, heartbeatSeconds, settings = {}) {
  const repository = new MemoryRepository();
  const { store } = repository;
  const names = Array.from({ length: count }, (_, index) => `edge-${index}`);
  const clusters = names.map(() => new ModelCluster({ clock, newId: randomUUID }));
  const [pushes, heartbeats] = [[], new Map(names.map((name) => [heartbeatRef(name), [0]]))];
  repository.onRef(({ ref }) => heartbeats.get(ref)?.push(clock.elapsed()));

  function release(sequence) {
    const manifest = deployment('web', 1, { image: `web:${sequence}`, metadata: { namespace: 'default' } });
    const work = encodeWork({ manifest, conflictResolution: 'Abort', preserveOnDeletion: false, suspended: false });
    const tree = writeWorkTree(store, { heartbeatSeconds, ...settings }, [work]);
    for (const cluster of names) {
      const stamp = { fleetId: 'fleet', cluster, membershipId: 'first', epoch: 1, sequence, ledgerCommit: 'abc' };
      repository.setRef(
        workRef(cluster),
        writeWorkCommit(store, { tree, stamp, previous: undefined, now: clock.now() }),
      );
    }
  }
  release(1);

  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  onTestFinished(() => stop.abort());
  const common = { clock, logger: pino({ level: 'silent' }), namespace: 'default', intervalMs: 10_000 };
  names.forEach((cluster, index) => {
    const plain = repository.remote(cluster);
    const remote = { ...plain, push: (...args) => (pushes.push(clock.elapsed()), plain.push(...args)) };
    const lease = { durationSeconds: 900, renewMs: 120_000 };
    void new Agent({ ...common, cluster, remote, lease, kube: clusters[index].api('agent') }).run(stop.signal);
  });

  async function pass(seconds) {
    for (let second = 0; second < seconds; second++) {
      await vi.advanceTimersByTimeAsync(1000);
      for (const cluster of clusters) cluster.settle();
    }
  }
  function shown() {
    const reports = names
      .map((name) => repository.refs.get(statusRef(name)))
      .map((tip) => tip && readReport(store, tip));
    return new Set(reports.map((report) => `${report?.accepted.sequence} ${report?.works.get(WEB).health}`));
  }
  return { repository, clusters, pushes, heartbeats, release, pass, shown };
}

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
  const withShare = (share) => ({ works: new Map([['job', { work: 'w', health: 'Unknown', share }]]) });
  const claimed = withShare({ id: 'a', state: 'Claimed' });
  const later = [{ succeeded: 1 }, { state: 'Complete' }, { id: 'b' }];
  expect(isUrgent(undefined, claimed)).toBe(true);
  expect(later.map((change) => isUrgent(claimed, withShare({ id: 'a', state: 'Claimed', ...change })))).toEqual([
    false,
    true,
    true,
  ]);
});

it('goes by the period where the settings say nothing of turns', () => {
  const periods = [2, 10, 20, 30, 60, 320, 600, 3600, 5120];
  expect(periods.filter((heartbeatSeconds) => takesTurns({ heartbeatSeconds }))).toEqual([20, 320, 5120]);
});
