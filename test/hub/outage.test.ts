import { expect, test } from 'vitest';
import { GitError } from '../../src/git/errors.js';
import { HeartbeatMonitor } from '../../src/hub/liveness/heartbeat-monitor.js';
import { poll } from '../../src/runtime/poll.js';
import { writeHeartbeat } from '../../src/state/heartbeat.js';
import { heartbeatRef } from '../../src/state/refs.js';
import { cluster, deployment, divided, policy } from '../support/manifests.js';
import { tolerating } from '../support/outage-fleet.js';
import { HubRig, INTERVAL_MS } from './rig.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];

/** Clusters a and b share a workload, and owe a heartbeat at every poll. By default it leaves a silent one at once. */
async function watched(placement = {}, spec = { failover: { cluster: {} } }) {
  const rig = await HubRig.create();
  const objects = [deployment('web', 2), policy('web', undefined, { ...divided(), ...placement }, spec)];
  await rig.commit([cluster('a'), cluster('b'), objects]);
  let [hub, isDown] = [undefined, false];
  const listRefs = (proceed) => (isDown ? Promise.reject(new GitError('Unreachable', 'Down.')) : proceed());
  const restart = () => (hub = rig.hub({ around: { listRefs } }));
  const polls = async (count, beating = 'ab', skew = {}) => {
    for (let poll = 0; poll < count; poll++) {
      rig.time += INTERVAL_MS;
      for (const name of beating)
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

test('a git host that is down for an hour evicts nothing, and a cluster that died meanwhile is left later', async () => {
  const { rig, polls, outage, evicted } = await watched();
  const { sequence } = await rig.ledger();
  await outage(HOUR);
  await polls(12, 'b');
  expect((await rig.ledger()).sequence).toBe(sequence);
  await polls(9, 'b');
  expect(await evicted()).toEqual(['a']);
});

test.each(['during', 'after'])('nor does a hub that restarts %s the outage', async (when) => {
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
  ['stayed ill', ['a']],
])('a report of ill health from before an outage waits for a heartbeat: it has %s', async (fate, expected) => {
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

test('a cluster returns with two beats in a row, and counts towards the brake for four periods more', () => {
  const watch = new HeartbeatMonitor(2 * INTERVAL_MS);
  let time = 0;
  const look = (commit, liveness) =>
    watch
      .update(
        [{ name: 'a', heartbeatSeconds: 10, liveness }],
        { heartbeats: new Map([['a', { commit }]]), outages: new Map() },
        (time += INTERVAL_MS),
      )
      .get('a');
  const returning = [...'1222222234'].map((commit) => look(commit, 'Silent').returning);
  expect(returning.indexOf(false)).toBe(9);
  expect([...'5678'].map((commit) => look(commit, 'Reporting').late)).toEqual([true, true, true, false]);
});

test('a period that is shortened counts from then on, and not from the last beat', () => {
  const watch = new HeartbeatMonitor(2 * INTERVAL_MS);
  const state = { heartbeats: new Map([['a', { commit: 'last' }]]), outages: new Map() };
  let time = 0;
  const isSilent = (heartbeatSeconds) =>
    watch.update([{ name: 'a', heartbeatSeconds, liveness: 'Reporting' }], state, (time += INTERVAL_MS)).get('a')
      .silent;
  expect(Array(30).fill(320).some(isSilent)).toBe(false);
  expect(Array(6).fill(10).map(isSilent)).toEqual([false, false, false, false, false, true]);
});

test('a loop that keeps failing retries within its bound, whatever the jitter', async () => {
  const [stop, waits] = [new AbortController(), []];
  const clock = { random: () => 0.999, sleep: async (ms) => void (waits.push(ms) === 10 && stop.abort()) };
  const options = { intervalMs: 10_000, clock, signal: stop.signal, longestRetryMs: () => 20_000, onError: () => {} };
  await poll(() => Promise.reject(new Error('Down.')), options);
  expect(Math.max(...waits)).toBeLessThanOrEqual(20_000);
  expect(waits.at(-1)).toBeGreaterThan(waits[0]);
});
