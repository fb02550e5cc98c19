import { expect, onTestFinished, test, vi } from 'vitest';
import { status } from '../../src/cli/commands/status.js';
import { LEDGER_REF } from '../../src/state/refs.js';
import { DecisionLog } from '../../src/status/history/decision-log.js';
import { overviewOf } from '../../src/status/overview/overview.js';
import { formatOverview } from '../../src/status/overview/text.js';
import { waitForCommit } from '../../src/status/wait/wait.js';
import { run } from '../cli/run.js';
import { HubRig, basics } from '../hub/rig.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { cluster, configMap, namespace, policy } from '../support/manifests.js';
import { memoryRig, publish, reportLike, watcherOf } from './status-rig.js';

const textOf = async (rig, all = false) => formatOverview(overviewOf(await watcherOf(rig).observe()), all);

test('a large fleet fits a screen, worst first', async () => {
  const rig = memoryRig();
  const names = [...Array(200).keys()].map((index) => `edge-${index}`);
  const kept = [names.map((name) => cluster(name)), policy('all'), names.slice(0, 50).map((name) => configMap(name))];
  const fleet = new InMemoryFleet();
  await fleet.commit(kept, cluster('old'), namespace('shop'));
  fleet.report('old');
  await fleet.commit(kept);
  fleet.report('edge-0');
  reportLike(fleet, 'edge-0', names.slice(0, 190));
  fleet.report('edge-1', {
    about: (_, key) => ({ applied: false, reason: 'ApplyFailed', message: `\u001b[31m${key}` }),
  });
  fleet.report('edge-2', {
    deletions: [{ key: '/Pod/default/p', reason: 'Terminating', since: '2029-01-01T00:00:00Z' }],
  });
  fleet.decide();
  await publish(rig, fleet, kept, { 'edge-3': 86_400_000 });

  const text = await textOf(rig);
  expect(text.match(/^[A-Z][a-z]+$/gm)).toEqual(['Failed', 'Stuck', 'Held', 'Silent', 'Leaving']);
  expect(text).toContain("edge-3: The cluster's heartbeat is overdue");
  expect(text).toMatch(/^Silent +10 +never +edge-190, edge-191, edge-192 and 7 more$/m);
  expect(text).toContain('and 43 more (--all shows them)');
  expect(text).not.toContain('\u001b');
  expect(text.split('\n').length).toBeLessThan(40);
  expect(await textOf(rig, true)).toMatch(/^edge-3 +Silent .* 24h ago$/m);
});

test('it says when the hub is behind, or refuses the source', async () => {
  const rig = await HubRig.published();
  await rig.commit('apiVersion: v1\nkind: [');
  expect(await textOf(rig)).toContain('The hub has not decided on');
  await rig.hub().step();
  expect(await textOf(rig)).toMatch(/^The hub refuses commit [^]*Refused\n {2}all.yaml:2/);
  const { concerns, clusters } = JSON.parse((await run('status', '--repo', rig.path, '-o', 'json')).stdout);
  expect(concerns.map(({ state }) => state)).toEqual(['Refused', 'Silent']);
  expect(clusters[0]).toEqual({ name: 'a', state: 'Silent', wanted: 1, applied: 0, healthy: 0, noStatus: 0 });
});

test('--watch prints a line of JSON for each change', async () => {
  const rig = await HubRig.published();
  const healthy = [];
  const spy = vi
    .spyOn(process.stdout, 'write')
    .mockImplementation((line) => healthy.push(JSON.parse(line).progress.placements.healthy));
  const stop = new AbortController();
  const watching = status({ repo: rig.path, branch: 'main', interval: 20, output: 'json', watch: true }, stop.signal);
  onTestFinished(() => (stop.abort(), spy.mockRestore(), watching));
  await expect.poll(() => healthy, { timeout: 50_000 }).toEqual([0]);
  await rig.report('a');
  await expect.poll(() => healthy, { timeout: 50_000 }).toEqual([0, 1]);
});

test('past decisions are described, newest first', async () => {
  const rig = await HubRig.published();
  const log = new DecisionLog(rig.remote);
  await log.recent(await rig.tip(LEDGER_REF));
  await rig.commit(basics('two'));
  await rig.hub().step();
  const decisions = await log.recent(await rig.tip(LEDGER_REF));
  const clusters = expect.objectContaining({ names: ['a', 'b'] });
  expect(decisions.map(({ changes }) => changes.get('/ConfigMap/default/app'))).toEqual([
    [{ text: 'Updated', clusters }],
    [{ text: 'Placed', clusters }],
  ]);
  expect(decisions[1].notes).toContainEqual({ text: 'Joined', clusters });
});

test('status and wait show a rollout that is under way', async () => {
  const rig = memoryRig();
  const stages = ['a', 'b'].map((name) => ({ targetCluster: { clusterNames: [name] } }));
  const spec = { resourceSelectors: [{ apiVersion: 'v1', kind: 'ConfigMap' }], stages };
  const rollout = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Rollout', metadata: { name: 'careful' }, spec };
  for (const value of ['one', 'two']) {
    await rig.commit([basics(value), rollout]);
    await rig.hub().step();
    if (value === 'two') break;
    for (const name of ['a', 'b', 'a', 'b']) await rig.report(name).then(() => rig.hub().step());
  }
  expect(await textOf(rig)).toMatch(/^Rollout careful: \w+ at stage [^]*^Held\n {2}ConfigMap default\/app on b: /m);
  expect((await waitOnce(rig)).join('\n')).toContain('Rollout careful: ');
});

async function waitOnce(rig) {
  const stop = new AbortController();
  const said = [];
  const clock = { random: () => 0.5, sleep: async () => stop.abort() };
  await waitForCommit(watcherOf(rig), {
    goal: 'applied',
    intervalMs: 1,
    clock,
    signal: stop.signal,
    say: (line) => said.push(line),
  });
  return said;
}
