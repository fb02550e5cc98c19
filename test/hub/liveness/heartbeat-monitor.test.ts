import { expect, test } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { HubRig, INTERVAL_MS } from '../rig.js';

/** Both clusters report, and owe a heartbeat at every poll. `polls` lets time pass, with a alone beating. */
async function watched(options = {}) {
  const rig = await HubRig.published();
  const outage = { reads: false };
  const listRefs = (proceed) => (outage.reads ? Promise.reject(new GitError('Unreachable', 'Down.')) : proceed());
  const hub = rig.hub({ around: { listRefs }, ...options });
  for (const name of ['a', 'b']) {
    await rig.report(name);
    await rig.heartbeat(name);
  }
  await hub.step();
  await hub.step();
  const polls = async (count, { down = false, beating = ['a'] } = {}) => {
    outage.reads = down;
    for (let poll = 0; poll < count; poll++) {
      rig.time += INTERVAL_MS;
      for (const name of down ? [] : beating) await rig.heartbeat(name);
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
  await polls(2, { beating: ['a', 'b'] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
  expect((await rig.ledger()).sequence).toBe(sequence + 2);
  expect(await rig.value('b')).toBe('one');
});

test('time in which the repository could not be read is not silence, and agents get time to come back', async () => {
  const { polls, liveness } = await watched();
  await polls(3);
  await polls(20, { down: true });
  await polls(4, { beating: [] });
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
  await polls(2, { beating: [] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a hub that was itself stalled blames no cluster', async () => {
  const { rig, hub, liveness } = await watched();
  rig.time += 3_600_000;
  await hub.step();
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});

test('a hub that runs once never declares silence', async () => {
  const { polls, liveness } = await watched({ intervalMs: undefined });
  await polls(6, { beating: [] });
  expect(await liveness()).toEqual(['Reporting', 'Reporting']);
});
