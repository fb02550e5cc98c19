import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { LiveFleet } from '../support/live-fleet.js';
import { cluster, configMap, deployment, divided, on, policy } from '../support/manifests.js';
import { tolerating } from '../support/outage-fleet.js';

// The tests share one fleet, and run in order.
const MEMBERS = ['east', 'west'];
const TOLERATION_SECONDS = 4;
const [web, steady, addOn] = [deployment('web', 4), deployment('steady', 2), deployment('add-on', 1)];
const pinned = configMap('pinned');
let fleet;

const deploymentIn = (member, name) => fleet.live(member, `/apis/apps/v1/namespaces/default/deployments/${name}`);
const inEach = (name, read) => Promise.all(MEMBERS.map(async (member) => read(await deploymentIn(member, name))));
const replicas = (name) => inEach(name, (object) => object?.spec.replicas ?? 0);
const ready = (name) => inEach(name, (object) => object?.status.readyReplicas ?? 0);
const becomes = (what, read, expected) =>
  fleet.until(what, async () => {
    expect(await read()).toEqual(expected);
    return true;
  });
const ledger = async () => (await fleet.read()).fleet.ledger;
const liveness = async () => (await ledger()).members.get('east').liveness;
const pinnedInEast = () => fleet.live('east', '/api/v1/namespaces/default/configmaps/pinned');
const writesTo = async (member, name) =>
  (await fleet.agentWrites(member)).filter(({ objectRef }) => objectRef?.name === name).map(({ verb }) => verb);

beforeAll(async () => {
  fleet = await LiveFleet.start(MEMBERS);
  const commit = await fleet.commit({
    // West's heartbeat period is long, so that a slow machine cannot make west look Silent.
    'clusters/east.yaml': cluster('east', { annotations: { 'gitmada.io/heartbeat': '2s' } }),
    'clusters/west.yaml': cluster('west', { annotations: { 'gitmada.io/heartbeat': '1m' } }),
    'apps.yaml': [
      [web, policy('web', [web], divided())],
      [steady, policy('steady', [steady], divided())],
      [addOn, policy('add-on', [addOn])],
      [pinned, policy('pinned', [pinned], on('east'), { failover: { cluster: {} } })],
    ],
  });
  await fleet.applied(commit);
  await becomes('web runs in both', () => ready('web'), [2, 2]);
});
afterAll(() => fleet?.stop());

test('the replicas of a dead agent appear elsewhere after the toleration, and it removes its copy on return', async () => {
  const { uid } = (await pinnedInEast()).metadata;
  const before = { east: await writesTo('east', 'web'), steady: await writesTo('west', 'steady') };
  await fleet.sandbox.agent('east').stop('SIGKILL');
  const diedAt = Date.now();
  // Failover is turned on only now, so that a slow start of the agent cannot trigger it.
  const optIn = policy('web-first', [web], { ...divided(), ...tolerating(TOLERATION_SECONDS) }, { priority: 1 });
  await fleet.commit({ 'failover.yaml': optIn });

  await becomes('west has all of web', () => replicas('web'), [2, 4]);
  expect(Date.now() - diedAt).toBeGreaterThan(TOLERATION_SECONDS * 1000);
  await becomes('they are ready', () => ready('web'), [2, 4]);
  expect([await liveness(), await replicas('steady')]).toEqual(['Silent', [1, 1]]);
  const westWrites = await writesTo('west', 'web');

  fleet.sandbox.startAgent('east');
  await becomes('east has removed its copy', () => replicas('web'), [0, 4]);
  await becomes('east is trusted again', liveness, 'Reporting');
  await fleet.applied(
    await fleet.commit({ 'later.yaml': [configMap('later'), policy('later', [configMap('later')])] }),
  );
  expect([await replicas('web'), await replicas('steady')]).toEqual([
    [0, 4],
    [1, 1],
  ]);
  expect(await writesTo('west', 'web')).toEqual(westWrites);
  expect((await writesTo('east', 'web')).slice(before.east.length).at(-1)).toBe('delete');
  expect(await writesTo('west', 'steady')).toEqual(before.steady);
  expect((await pinnedInEast()).metadata.uid).toBe(uid);
});

test('a drain waits for the replacement and leaves add-ons, and uncordon undoes it', async () => {
  const run = async (command) => {
    expect(await fleet.gitmada([command, 'east'])).toMatchObject({ code: 0 });
    const path = 'clusters/east.yaml';
    return fleet.commit({ [path]: readFileSync(join(fleet.copy.dir, path), 'utf8') });
  };
  await fleet.sandbox.agent('west').stop();
  await fleet.applied(await run('drain'), ['east']);
  expect(await ready('steady')).toEqual([1, 1]);

  fleet.sandbox.startAgent('west');
  await becomes('east is drained', () => replicas('steady'), [0, 2]);
  expect(await ready('steady')).toEqual([0, 2]);
  expect([await ready('add-on'), (await pinnedInEast()).kind]).toEqual([[1, 1], 'ConfigMap']);

  await run('uncordon');
  await becomes('east has its share again', () => ready('steady'), [1, 1]);
});
