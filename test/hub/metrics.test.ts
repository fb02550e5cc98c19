import { pino } from 'pino';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { Monitoring } from '../../src/cli/monitoring.js';
import { remoteFrom } from '../../src/fleet/credentials/remotes.js';
import { GitError } from '../../src/git/errors.js';
import { HubMonitor } from '../../src/hub/metrics.js';
import { STUCK_AFTER_MS, Watchdog } from '../../src/runtime/health.js';
import { approval, cluster, clusterPolicy, job, namespace, policy } from '../support/manifests.js';
import { tool } from '../support/tools.js';
import { promtool, samplesOf } from './promtool.js';
import { HubRig, basics } from './rig.js';

beforeAll(() => tool('promtool'), 600_000);

async function setUp() {
  const rig = await HubRig.create();
  const clock = { now: () => rig.time, elapsed: () => rig.time };
  const monitoring = await Monitoring.from({ listen: '127.0.0.1:0' }, 'hub', clock);
  const link = { before: async () => undefined };
  const through =
    (name) =>
    (...args) =>
      link.before().then(() => rig.remote[name](...args));
  const remote = {
    url: 'repo',
    open: remoteFrom({ repo: rig.path }).open,
    listRefs: through('listRefs'),
    fetch: through('fetch'),
    push: through('push'),
  };
  const monitor = new HubMonitor(rig.hub({ remote: monitoring.metered(remote) }), monitoring, clock);
  const server = await monitoring.serve(monitor, pino({ level: 'silent' }));
  onTestFinished(() => server.close());
  const probes = () =>
    Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`${server.url}/${path}`)).status));
  const text = async () => (await fetch(`${server.url}/metrics`)).text();
  return { rig, link, monitor, probes, text, scrape: async () => samplesOf(await text()) };
}

const down = () => Promise.reject(new GitError('Unreachable', 'The link is down'));

it('stays alive while git is down or slow, and is ready from its first step on', async () => {
  const { rig, link, monitor, probes, scrape } = await setUp();
  await rig.commit(basics());
  link.before = down;
  await expect(monitor.step()).rejects.toThrow('down');
  rig.time += 10 * STUCK_AFTER_MS;
  expect(await probes()).toEqual([200, 503]);
  const early = await scrape();
  expect(early).toMatchObject({
    gitmada_hub_errors_total: 1,
    'gitmada_git_last_poll_timestamp_seconds{repository="repo"}': 0,
    'gitmada_git_requests_total{operation="poll",result="Unreachable"}': 1,
  });
  expect(early).not.toHaveProperty('gitmada_hub_ledger_sequence');

  link.before = async () => {
    rig.time += 2 * STUCK_AFTER_MS;
    expect((await probes())[0]).toBe(200);
  };
  await monitor.step();
  expect(await scrape()).toMatchObject({
    gitmada_hub_decision_duration_seconds_count: 1,
    gitmada_hub_decision_duration_seconds_sum: 0,
    gitmada_hub_last_step_timestamp_seconds: rig.time / 1000,
  });
  link.before = down;
  await expect(monitor.step()).rejects.toThrow('down');
  expect(await probes()).toEqual([200, 200]);
});

it('calls a step stuck only if it neither moves nor waits for a server', () => {
  let time = 0;
  const watchdog = new Watchdog({ elapsed: () => time });
  void watchdog.watch(() => new Promise(() => undefined));
  time += STUCK_AFTER_MS;
  watchdog.markProgress();
  time += STUCK_AFTER_MS;
  expect(watchdog.isStuck).toBe(false);
  time += 1;
  expect(watchdog.isStuck).toBe(true);
});

it('shows what needs a person, names no resource, and satisfies promtool', async () => {
  const { rig, monitor, scrape, text } = await setUp();
  const rest = [...basics(), cluster('c'), clusterPolicy('spaces', [namespace('shop')])];
  await rig.commit([...rest, namespace('shop')]);
  await monitor.step();
  const since = (minutes) => new Date(rig.time - minutes * 60_000).toISOString();
  const deletions = [1, 6].map((age) => ({
    key: `/Secret/default/old-${age}`,
    reason: 'Terminating',
    since: since(age),
  }));
  await rig.report('a', { deletions });
  await rig.report('b', { refusal: { commit: 'abc', reason: 'NewerFormat', message: 'Upgrade it.' } });
  await rig.commit(rest);
  await monitor.step();
  await rig.commit('{');
  await monitor.step();
  expect(await scrape()).toMatchObject({
    gitmada_hub_ledger_sequence: (await rig.ledger()).sequence,
    gitmada_hub_source_refused: 1,
    gitmada_hub_held_deletions: 3,
    'gitmada_hub_clusters{liveness="Reporting"}': 2,
    'gitmada_hub_clusters{liveness="NeverReported"}': 1,
    'gitmada_hub_placements{state="Healthy"}': 2,
    'gitmada_hub_rollouts{state="Halted"}': 0,
    'gitmada_hub_cluster_stuck_deletions{cluster="a"}': 1,
    'gitmada_hub_cluster_work_refused{cluster="a"}': 0,
    'gitmada_hub_cluster_work_refused{cluster="b"}': 1,
  });
  expect(await text()).not.toMatch(/shop|old-6/);
  await promtool(['check', 'metrics'], await text());
  const held = 'gitmada_hub_problems{namespace="",cluster="a",state="Held",impact=""}';
  expect((await scrape())[held]).toBe(1);
  await rig.commit([...rest, namespace('shop')]);
  await monitor.step();
  expect(Object.keys(await scrape()).join()).not.toContain('gitmada_hub_problems');
});

it('drops the series of a cluster that is forgotten, and counts the share that was lost with it', async () => {
  const { rig, monitor, scrape } = await setUp();
  const rest = [cluster('a'), policy('all'), job('task')];
  await rig.commit([...rest, cluster('b')]);
  await monitor.step();
  for (const name of ['a', 'b']) await rig.report(name);
  await monitor.step();
  expect(await scrape()).toMatchObject({ gitmada_hub_lost_shares: 0, 'gitmada_hub_cluster_silent{cluster="b"}': 0 });
  await rig.commit([...rest, approval('bye', { clusters: ['b'], forget: true })]);
  await monitor.step();
  const samples = await scrape();
  expect(samples.gitmada_hub_lost_shares).toBe(1);
  expect(Object.keys(samples).join()).not.toContain('cluster="b"');
});

it('measures each state repository, for as long as the fleet uses it', async () => {
  const [{ rig, monitor, scrape }, state] = await Promise.all([setUp(), HubRig.create()]);
  const series = `gitmada_git_last_push_timestamp_seconds{repository="${state.path}"}`;
  await rig.commit([cluster('a', { annotations: { 'gitmada.io/state-repo': state.path } })]);
  await monitor.step();
  expect((await scrape())[series]).toBe(rig.time / 1000);
  await rig.commit([cluster('a')]);
  await monitor.step();
  rig.time += STUCK_AFTER_MS;
  await monitor.step();
  expect((await scrape())[series]).toBeUndefined();
});
