import { describe, expect, it } from 'vitest';
import { statusRef } from '../../../src/state/refs.js';
import { clock } from '../timer-clock.js';
import { WEB, keyOf, startAgents, useVirtualTime } from './virtual-agents.js';

useVirtualTime();

const TURNS = { takesTurns: true };
const appsOf = (count: number) => ['web', ...Array.from({ length: count - 1 }, (_, index) => `app-${index}`)];

/** One agent whose Deployments are all reported healthy. */
async function running(period: number, settings: object, options = {}) {
  const agents = startAgents(1, period, settings, options);
  const { pass, report, pushes, heartbeats } = agents;
  const isAllHealthy = () => report() && [...report().works].every(([, { health }]) => health === 'Healthy');
  while (!isAllHealthy()) await pass(1);
  await pass(15);
  return {
    ...agents,
    cluster: agents.clusters[0],
    isAllHealthy,
    /** Passes this many periods, and returns the pushes beyond the agent's share of two in each. */
    async excessIn(periods: number, each: (second: number) => unknown) {
      const before = pushes.length;
      await pass(periods * period, each);
      const [times] = heartbeats.values();
      const gaps = times.map((time, index) => (times[index + 1] ?? clock.elapsed()) - time);
      // The hub calls a heartbeat late after two periods.
      expect(Math.max(...gaps)).toBeLessThan(2 * period * 1000);
      return pushes.length - before - 2 * periods;
    },
  };
}

describe.each([
  ['in turns', 40, TURNS, 10_000],
  ['in turns, under a hub of release 0.1.0', 40, {}, 10_000],
  ['at the shortest period, with quick polls', 10, {}, 1000],
  ['at a period that the user chose', 30, {}, 10_000],
])('an agent that reports %s', (_, period, settings, intervalMs) => {
  const periods = 6;
  const beat = Math.min(15, period / 2);

  it.each([
    ['a flapping pod', 1, (second) => second % beat < beat / 2],
    ['a crash loop', 1, (second) => second % (1.5 * period) < 3],
    ['four pods that flap out of step', 4, (second, index) => (second + 3 * index) % beat < beat / 2],
  ])('stays within its share with %s, and reports the last state', async (_, count, isHealthy) => {
    const apps = appsOf(count);
    const { cluster, excessIn, pass, report, isAllHealthy } = await running(period, settings, { apps, intervalMs });
    const flap = (from) => (second) =>
      apps.forEach((app, index) => cluster.setHealthy(keyOf(app), isHealthy(from + second, index)));
    // The first failures are reported as they come.
    expect(await excessIn(4, flap(0))).toBeLessThanOrEqual(count === 1 ? 3 : 12);
    const seen = new Set();
    expect(
      await excessIn(periods, (second) => (flap(4 * period)(second), seen.add(report().works.get(WEB).health))),
    ).toBeLessThanOrEqual(0);
    expect([seen.has('Healthy'), report().works.get(WEB).reason]).toEqual([false, 'Flapping']);
    expect(report().works.get(WEB).message).toContain('fails its readiness probe');

    for (const app of apps) cluster.setHealthy(keyOf(app), true);
    await pass(3 * period);
    expect([isAllHealthy(), report().works.get(WEB).reason]).toEqual([true, undefined]);
  });

  it('stays within its share when it restarts every 13 s, beside a flapping pod', async () => {
    const { cluster, excessIn, restart, pass, shown } = await running(period, settings, { intervalMs });
    const flap = (second) => cluster.setHealthy(WEB, second % 4 < 2);
    const crash = (second) => second % 13 === 0 && restart();
    await pass(period, flap);
    expect(await excessIn(periods, (second) => (flap(second), crash(second)))).toBeLessThanOrEqual(0);
    cluster.setHealthy(WEB, true);
    await pass(5 * period, crash);
    expect(shown()).toEqual(new Set(['1 Healthy']));
  });

  it('stays within its share while an autoscaler keeps changing the replicas', async () => {
    const metadata = { labels: { 'resourcetemplate.karmada.io/retain-replicas': 'true' } };
    const { cluster, excessIn, pass, report } = await running(period, settings, { intervalMs, metadata });
    const type = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments', namespaced: true };
    const scale = async (replicas) => {
      await cluster
        .api('hpa')
        .patch({ type, namespace: 'default', name: 'web' }, { spec: { replicas } }, { fieldManager: 'hpa' });
      cluster.settle();
    };
    expect(await excessIn(periods, (second) => second % 3 === 0 && scale(2 + (second % 7)))).toBeLessThanOrEqual(12);
    await scale(20);
    await pass(3 * period);
    expect(report().works.get(WEB)).toMatchObject({ health: 'Healthy', status: { replicas: 20 } });
  });

  it("reports another workload's first failure at once, beside a flapping pod", async () => {
    const { cluster, pass, report } = await running(period, settings, { apps: appsOf(2), intervalMs });
    await pass(4 * period, (second) => cluster.setHealthy(WEB, second % 4 < 2));
    cluster.setHealthy(keyOf('app-0'), false);
    await pass(intervalMs / 1000 + 2);
    expect(report().works.get(keyOf('app-0')).health).toBe('Unhealthy');
  });
});

it('shows the health of a fix at once, and a flapping workload that stays down as unhealthy', async () => {
  const { cluster, pass, release, shown } = await running(60, {});
  await pass(60, (second) => cluster.setHealthy(WEB, second % 4 < 2));
  expect(shown()).toEqual(new Set(['1 Unknown']));
  await pass(125);
  expect(shown()).toEqual(new Set(['1 Unhealthy']));
  await pass(60, (second) => cluster.setHealthy(WEB, second % 4 >= 2));
  release(2);
  await pass(25);
  expect(shown()).toEqual(new Set(['2 Healthy']));
});

it('shows a workload as healthy as soon as an autoscaler has finished scaling it up in steps', async () => {
  const metadata = { labels: { 'resourcetemplate.karmada.io/retain-replicas': 'true' } };
  const { cluster, pass, shown } = await running(60, {}, { metadata });
  for (const replicas of [2, 4, 8, 16]) {
    cluster.patch('hpa', WEB, { spec: { replicas } });
    await pass(15, (second) => cluster.setHealthy(WEB, second >= 3));
  }
  await pass(10);
  expect(shown()).toEqual(new Set(['1 Healthy']));
});

describe('when one workload after another fails', () => {
  const apps = appsOf(24);

  /** Each fails for 12 s, too seldom to be flapping. Returns the failures that the agent reported late, or never. */
  async function failInTurn(settings: object, restarts = false) {
    const { cluster, excessIn, report, restart, pass } = await running(80, settings, { apps });
    const [late, unreported] = [[], new Set(apps)];
    const note = () =>
      apps.forEach((app) => report().works.get(keyOf(app)).health !== 'Healthy' && unreported.delete(app));
    const excess = await excessIn(6, async (second) => {
      const app = apps[Math.floor(second / 20)];
      if (second % 20 === 0) cluster.setHealthy(keyOf(app), false);
      if (second % 20 === 12 && unreported.has(app)) late.push(report().pushBudget?.isSpent);
      if (second % 20 === 12) cluster.setHealthy(keyOf(app), true);
      if (second % 20 === 16 && restarts) await restart();
      if (second % 5 === 1) note();
    });
    await pass(80, note);
    await pass(320);
    return { excess, late, unreported: [...unreported], last: report() };
  }

  it('a failure waits only after the hub has been told so, and is reported even if it has passed', async () => {
    const { excess, late, unreported, last } = await failInTurn(TURNS);
    expect(excess).toBeLessThanOrEqual(3);
    expect([new Set(late), unreported, last.pushBudget.isSpent]).toEqual([new Set([true]), [], undefined]);
    expect([...last.works].filter(([, { health }]) => health !== 'Healthy')).toEqual([]);
  });

  it('a restart brings no new budget', async () => {
    expect((await failInTurn(TURNS, true)).excess).toBeLessThanOrEqual(3);
  });

  it('no failure waits under a hub of release 0.1.0, which would trust the old report', async () => {
    expect((await failInTurn({})).late).toEqual([]);
  });
});

describe.each([
  ['in turns', 320, TURNS],
  ['without turns', 300, {}],
])('an agent that reports %s', (_, period, settings) => {
  it('names the cause of a failure at once, and pushes no report for a crash loop or a restart', async () => {
    const { cluster, pass, report, restart, repository } = await running(period, settings);
    cluster.setHealthy(WEB, false, 'Crash');
    await pass(12);
    expect(report().works.get(WEB)).toMatchObject({ health: 'Unhealthy', reason: 'CrashLoopBackOff', wanted: 1 });
    const tip = repository.refs.get(statusRef('edge-0'));
    await pass(period, (second) => (cluster.setHealthy(WEB, second % 20 < 4, 'Crash'), second === 102 && restart()));
    expect(repository.refs.get(statusRef('edge-0'))).toBe(tip);
  });
});
