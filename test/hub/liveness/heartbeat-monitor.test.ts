import { expect, test } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { HeartbeatMonitor } from '../../../src/hub/liveness/heartbeat-monitor.js';
import { HubRig, INTERVAL_MS } from '../rig.js';

/** Both clusters report, and are expected to send a heartbeat at every poll. `polls` lets time pass, with heartbeats from a alone. */
async function watched(options = {}) {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  const outage = { reads: false };
  const listRefs = (proceed) => (outage.reads ? Promise.reject(new GitError('Unreachable', 'Down.')) : proceed());
  const hub = rig.hub({ around: { listRefs }, ...options });
  for (const name of ['a', 'b']) {
    await rig.report(name);
    await rig.heartbeat(name);
  }
  await hub.step();
  await hub.step();
  const polls = async (count, { down = false, alive = ['a'] } = {}) => {
    outage.reads = down;
    for (let poll = 0; poll < count; poll++) {
      rig.time += INTERVAL_MS;
      for (const name of down ? [] : alive) await rig.heartbeat(name);
      await (down ? expect(hub.step()).rejects.toThrow('Down.') : hub.step());
    }
  };
  const liveness = async () => [...(await rig.ledger()).members.values()].map((member) => member.liveness);
  return { rig, hub, polls, liveness };
}

test('a cluster is silent after four missed heartbeats, and back with the next two', async () => {
  const { rig, polls, liveness } = await watched();
  const { sequence } = await rig.ledger();
  await polls(4);
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
  await polls(3);
  await rig.hub().step();
  expect(await liveness()).toEqual(['Reporting', 'Silent']);
  await polls(2, { alive: ['a', 'b'] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
  expect((await rig.ledger()).sequence).toBe(sequence + 2);
  expect(await rig.value('b')).toBe('one');
});

test('time in which the repository could not be read is not silence, and agents get time to come back', async () => {
  const { polls, liveness } = await watched();
  await polls(3);
  await polls(20, { down: true });
  await polls(4, { alive: [] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a link that fails now and then does not hide a dead cluster', async () => {
  const { polls, liveness } = await watched();
  for (let round = 0; round < 3; round++) {
    await polls(1, { down: true });
    await polls(5);
  }
  expect(await liveness()).toEqual(['Reporting', 'Silent']);
});

test('a host that took no pushes for a while gets no cluster called silent', async () => {
  const { rig, hub, polls, liveness } = await watched();
  rig.protect('*');
  for (let poll = 0; poll < 5; poll++) {
    rig.time += INTERVAL_MS;
    await hub.step().catch(() => undefined);
  }
  rig.protect('nothing');
  await polls(2, { alive: [] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a hub that was itself stalled marks no cluster Silent', async () => {
  const { rig, hub, liveness } = await watched();
  rig.time += 3_600_000;
  await hub.step();
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a hub that runs once never declares silence', async () => {
  const { polls, liveness } = await watched({ intervalMs: undefined });
  await polls(6, { alive: [] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a cluster returns with two heartbeats in a row, and counts towards the large-outage threshold for four periods more', () => {
  const monitor = new HeartbeatMonitor(2 * INTERVAL_MS);
  let time = 0;
  const stateAfter = (commit, liveness) =>
    monitor
      .update(
        [{ name: 'a', heartbeatSeconds: 10, liveness }],
        { heartbeats: new Map([['a', { commit }]]), outages: new Map() },
        (time += INTERVAL_MS),
      )
      .get('a');
  const returning = [...'1222222234'].map((commit) => stateAfter(commit, 'Silent').returning);
  expect(returning.indexOf(false)).toBe(9);
  expect([...'5678'].map((commit) => stateAfter(commit, 'Reporting').late)).toEqual([true, true, true, false]);
});

test('a period that is shortened counts from then on, and not from the last heartbeat', () => {
  const monitor = new HeartbeatMonitor(2 * INTERVAL_MS);
  const state = { heartbeats: new Map([['a', { commit: 'last' }]]), outages: new Map() };
  let time = 0;
  const isSilent = (heartbeatSeconds) =>
    monitor.update([{ name: 'a', heartbeatSeconds, liveness: 'Reporting' }], state, (time += INTERVAL_MS)).get('a')
      .silent;
  expect(Array(30).fill(320).some(isSilent)).toBe(false);
  expect(Array(6).fill(10).map(isSilent)).toEqual([false, false, false, false, false, true]);
});
