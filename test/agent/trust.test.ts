import { pino } from 'pino';
import { expect, it } from 'vitest';
import { WorkFeed } from '../../src/agent/desired/work-feed.js';
import { PushedShares } from '../../src/agent/handlers/jobs/pushed-shares.js';
import { StatusPublisher } from '../../src/agent/report/publisher.js';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { systemClock } from '../../src/runtime/clock.js';
import { heartbeatRef, statusRef, workRef } from '../../src/state/refs.js';
import { distrust, signingStore } from '../../src/state/trust.js';
import { HubRig, basics } from '../hub/rig.js';

const [hubKey, agentKey, stranger] = Array.from({ length: 3 }, () =>
  parseSigningKey(generateSigningKey('').privateText),
);
const { signal } = new AbortController();

async function setUp(pinned = [hubKey.publicKey]) {
  const rig = await HubRig.create();
  const hub = rig.hub({ keys: { signing: () => hubKey, hub: () => [hubKey.publicKey] } });
  const publish = async (value) => (await rig.commit(basics(value)), await hub.step(), rig.work('a'));
  const keys = { signing: () => agentKey, hub: () => pinned };
  const options = { remote: rig.remote, cluster: 'a', keys, clock: systemClock, logger: pino({ level: 'silent' }) };
  return { rig, publish, options, feed: new WorkFeed(options) };
}

it("refuses a work commit that is unsigned, forged, altered, replayed or another cluster's", async () => {
  const { rig, publish, feed } = await setUp();
  const [old, latest] = [await publish('one'), await publish('two')];
  const offer = async (commit) => (await feed.read(await rig.force(workRef('a'), commit), latest.stamp, signal)).reason;
  const copy = { ...rig.store.readCommit(latest.commit), parents: [] };
  const forger = signingStore({ signing: () => stranger });
  const text = String(rig.store.read(latest.commit).data);

  expect(
    await offer(
      rig.store.write(
        'commit',
        text.replace(copy.tree, rig.store.readCommit(old.commit).tree).replace(/parent .*\n/, ''),
      ),
    ),
  ).toBe('BadSignature');
  expect(await offer(rig.store.writeCommit(copy))).toBe('Unsigned');
  expect(await offer(rig.store.write('commit', forger.read(forger.writeCommit(copy)).data))).toBe('UntrustedKey');
  expect((await feed.read(old.commit, latest.stamp, signal)).reason).toBe('Stale');
  expect((await feed.read((await rig.work('b')).commit, latest.stamp, signal)).reason).toBe('WrongCluster');
  expect((await feed.read(latest.commit, old.stamp, signal)).stamp).toEqual(latest.stamp);
});

it('takes a refused commit once its key has been pinned', async () => {
  const pinned = [stranger.publicKey];
  const { publish, feed } = await setUp(pinned);
  const refusal = await feed.read((await publish('one')).commit, undefined, signal);
  expect(feed.stillRefuses(refusal)).toBe(true);
  pinned.push(hubKey.publicKey);
  expect(feed.stillRefuses(refusal)).toBe(false);
});

it('reads a refused commit again after failing to fetch the next', async () => {
  const { publish, feed } = await setUp([stranger.publicKey]);
  const refusal = await feed.read((await publish('one')).commit, undefined, signal);
  await expect(feed.read('1'.repeat(40), undefined, signal)).rejects.toThrow();
  expect(feed.stillRefuses(refusal)).toBe(false);
});

it('signs its status and heartbeat, and replaces a status that it did not sign, even an equal one', async () => {
  const { rig, publish, options } = await setUp();
  const { stamp } = await publish('one');
  const report = { cluster: 'a', agentVersion: 'test', accepted: stamp, status: {}, works: new Map(), deletions: [] };
  await rig.report('a', report);
  const publisher = new StatusPublisher(options, new PushedShares(), () => undefined);
  expect(await publisher.published(signal)).toBeUndefined();
  expect([
    await publisher.report(report, undefined, signal),
    await publisher.report(report, undefined, signal),
  ]).toEqual([true, false]);
  await publisher.heartbeat(signal);
  for (const ref of [statusRef('a'), heartbeatRef('a')]) {
    const tip = await rig.tip(ref);
    await rig.remote.fetch(rig.store, { wants: [tip], haves: [] });
    expect(distrust(rig.store.read(tip).data, [agentKey.publicKey])).toBeUndefined();
  }
});
