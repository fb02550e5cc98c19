import { expect, test } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { writeHeartbeat } from '../../../src/state/heartbeat.js';
import { heartbeatRef } from '../../../src/state/refs.js';
import { cluster, deployment, divided, policy } from '../../support/manifests.js';
import { tolerating } from '../../support/outage-fleet.js';
import { HubRig, INTERVAL_MS } from '../rig.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];

/** Clusters a and b share a workload, and are expected to send a heartbeat at every poll. By default the workload is evicted from a silent cluster at once. */
async function watched(placement = {}, spec = { failover: { cluster: {} } }) {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const objects = [deployment('web', 2), policy('web', undefined, { ...divided(), ...placement }, spec)];
  await rig.commit([cluster('a'), cluster('b'), objects]);
  let [hub, isDown] = [undefined, false];
  const listRefs = (proceed) => (isDown ? Promise.reject(new GitError('Unreachable', 'Down.')) : proceed());
  const restart = () => (hub = rig.hub({ around: { listRefs } }));
  const polls = async (count, alive = 'ab', skew = {}) => {
    for (let poll = 0; poll < count; poll++) {
      rig.time += INTERVAL_MS;
      for (const name of alive)
        await rig.force(heartbeatRef(name), writeHeartbeat(rig.store, name, rig.time + (skew[name] ?? 0)));
      await hub.step();
    }
  };
  const outage = async (ms) => {
    isDown = true;
    for (const end = rig.time + ms; rig.time < end; rig.time += 120_000)
      await expect(hub.step()).rejects.toThrow('Down.');
    isDown = false;
  };
  await restart().step();
  for (const name of 'ab') await rig.report(name);
  await polls(2);
  const binding = async () => [...(await rig.ledger()).bindings.values()][0];
  const evicted = async () => (await binding()).evictions?.flatMap(({ clusters }) => clusters.names) ?? [];
  return { rig, restart, polls, outage, evicted };
}

test('a git host that is down for an hour evicts nothing, and a cluster that died meanwhile is evicted later', async () => {
  const { rig, polls, outage, evicted } = await watched();
  const { sequence } = await rig.ledger();
  await outage(HOUR);
  await polls(12, 'b');
  expect((await rig.ledger()).sequence).toBe(sequence);
  await polls(9, 'b');
  expect(await evicted()).toEqual(['a']);
});

test.each(['during', 'after'])('a hub that restarts %s an outage of the git host evicts nothing', async (when) => {
  const { rig, restart, polls, outage } = await watched();
  const { sequence } = await rig.ledger();
  if (when === 'during') restart();
  await outage(HOUR);
  if (when === 'after') restart();
  await polls(2, 'b');
  await polls(5);
  expect((await rig.ledger()).sequence).toBe(sequence);
});

test('a hub that restarts counts a toleration only by what it has watched', async () => {
  const { rig, restart, polls, evicted } = await watched(tolerating(30), {});
  await polls(6, 'b');
  expect((await rig.ledger()).members.get('a').liveness).toBe('Silent');
  rig.time += HOUR;
  restart();
  await polls(7, 'b');
  expect(await evicted()).toEqual([]);
  await polls(2, 'b');
  expect(await evicted()).toEqual(['a']);
});

test("members' clocks that are a day off change nothing", async () => {
  const { rig, polls } = await watched();
  const { sequence } = await rig.ledger();
  await polls(7, 'ab', { a: -DAY, b: DAY });
  expect((await rig.ledger()).sequence).toBe(sequence);
});

test.each([
  ['recovered', []],
  ['stayed unhealthy', ['a']],
])('an unhealthy report from before an outage waits for a heartbeat: it has %s', async (fate, expected) => {
  const application = { decisionConditions: { tolerationSeconds: 60 } };
  const { rig, polls, outage, evicted } = await watched({}, { propagateDeps: true, failover: { application } });
  const { works } = await rig.work('a');
  await rig.report('a', {
    works: new Map([...works].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Unhealthy' }])),
  });
  await polls(1);
  await outage(HOUR);
  await polls(2, '');
  expect(await evicted()).toEqual([]);
  if (fate === 'recovered') await rig.report('a');
  await polls(2);
  expect(await evicted()).toEqual(expected);
});
