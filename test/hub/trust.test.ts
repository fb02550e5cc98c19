import { describe, expect, it } from 'vitest';
import { generateSigningKey, parsePublicKeys, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { LEDGER_REF, heartbeatRef, statusRef, workRef } from '../../src/state/refs.js';
import { distrust, signingStore } from '../../src/state/trust.js';
import { writeWorkCommit } from '../../src/state/work-branch.js';
import { cluster, configMap, policy } from '../support/manifests.js';
import { HubRig, INTERVAL_MS } from './rig.js';

const [hubKey, nextKey, keyA, keyB, stranger] = Array.from({ length: 5 }, () =>
  parseSigningKey(generateSigningKey('').privateText),
);
const keysOf = (own, ...others) => ({
  signing: () => own,
  hub: () => [own, ...others].map(({ publicKey }) => publicKey),
});
const keyed = (name, ...keys) =>
  cluster(name, { annotations: { 'gitmada.io/agent-keys': keys.map(({ publicKey }) => publicKey).join('\n') } });
const source = (value = 'one', a = keyed('a', keyA)) => [
  a,
  keyed('b', keyB),
  policy('all'),
  configMap('app', { value }),
];
const codes = ({ diagnostics }) => diagnostics.map(({ code }) => code);

/** Whatever the rig writes next is signed with this key, or with none. */
const as = (rig, key) => Object.assign(rig, { store: key ? signingStore({ signing: () => key }) : new ObjectStore() });

async function rawCommit(rig, ref) {
  const tip = await rig.tip(ref);
  await rig.remote.fetch(rig.store, { wants: [tip], haves: [] });
  return rig.store.read(tip).data;
}
const signedBy = async (rig, key, ref) => distrust(await rawCommit(rig, ref), [key.publicKey]) === undefined;

async function signedFleet() {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const hub = rig.hub({ keys: keysOf(hubKey) });
  await rig.commit(source());
  await hub.step();
  await as(rig, keyA).report('a');
  await as(rig, keyB).report('b');
  await hub.step();
  return { rig: as(rig, undefined), hub };
}

describe('a status branch', () => {
  it.each([
    ['unsigned', undefined],
    ["under another cluster's key", keyB],
    ["under a stranger's key", stranger],
  ])('that is %s is ignored, by the hub and by readers, and harms no other cluster', async (_, key) => {
    const { rig, hub } = await signedFleet();
    await as(rig, key).report('a', { accepted: { ...(await rig.work('a')).stamp, sequence: 999 } });
    await rig.commit(source('two'));
    expect(codes(await hub.step())).toEqual(['UnreadableReport']);
    expect([await rig.value('a'), await rig.value('b')]).toEqual(['two', 'two']);
    expect([...(await new FleetReader(rig.remote).read()).reports.keys()]).toEqual(['b']);
  });

  it('stops the hub only with a decision that the hub has signed', async () => {
    const { rig, hub } = await signedFleet();
    const stamp = { ...(await rig.work('a')).stamp, sequence: 999 };
    const claim = (key) => {
      const store = signingStore({ signing: () => key });
      const proof = String(store.read(writeWorkCommit(store, { tree: store.writeTree([]), stamp, now: 0 })).data);
      return as(rig, keyA).report('a', {
        accepted: stamp,
        refusal: { commit: 'x', reason: 'Stale', message: 'old', proof },
      });
    };
    await claim(keyA);
    expect(codes(await hub.step())).toEqual(['UnreadableReport']);
    await claim(hubKey);
    await expect(hub.step()).rejects.toThrow('--recover');
  });

  it('that is no commit at all harms no other cluster', async () => {
    const { rig, hub } = await signedFleet();
    await rig.git('update-ref', heartbeatRef('a'), `${statusRef('a')}^{tree}`);
    await rig.commit(source('two'));
    await hub.step();
    expect(await rig.value('b')).toBe('two');
  });

  it('may be signed by any of the keys that its Cluster lists', async () => {
    const { rig, hub } = await signedFleet();
    await rig.commit(source('one', keyed('a', keyA, nextKey)));
    await as(rig, nextKey).report('a');
    expect(codes(await hub.step())).toEqual([]);
  });
});

it('ignores forged heartbeats', async () => {
  const { rig, hub } = await signedFleet();
  for (let poll = 0; poll < 6; poll++) {
    rig.time += INTERVAL_MS;
    await as(rig, keyB).heartbeat('a');
    await rig.heartbeat('b');
    await hub.step();
  }
  expect([...(await rig.ledger()).members.values()].map(({ liveness }) => liveness)).toEqual(['Silent', 'Reporting']);
});

it('repairs a forged work branch, whatever decision it names', async () => {
  const { rig, hub } = await signedFleet();
  const stamp = { ...(await as(rig, stranger).work('a')).stamp, sequence: 999 };
  await rig.force(workRef('a'), writeWorkCommit(rig.store, { tree: rig.store.writeTree([]), stamp, now: 0 }));
  await hub.step();
  expect(await signedBy(rig, hubKey, workRef('a'))).toBe(true);
  expect(await rig.value('a')).toBe('one');
  expect(rig.logs.filter(({ msg }) => msg.includes('no trusted hub'))).toMatchObject([{ cluster: 'a' }]);
});

it('is not held up by a stray ref whose name only git allows', async () => {
  const { rig, hub } = await signedFleet();
  await rig.git('update-ref', statusRef('a\u0085'), statusRef('a'));
  await rig.commit(source('two'));
  await hub.step();
  expect(await rig.value('b')).toBe('two');
});

it('trusts no listed key that is revoked, or is not meant for git', () => {
  for (const options of ['* namespaces="file"', '@revoked *', '* Valid-Before="20200101"'])
    expect(() => parsePublicKeys(`${options} ${keyA.publicKey}`)).toThrow('options');
  expect(parsePublicKeys(`* namespaces="file,git" ${keyA.publicKey}`)).toEqual([keyA.publicKey]);
});

describe('the ledger', () => {
  it('is not used unless the hub signed it, and --recover then rebuilds it from signed branches', async () => {
    const { rig, hub } = await signedFleet();
    await rawCommit(as(rig, stranger), LEDGER_REF);
    await rig.force(
      LEDGER_REF,
      rig.store.writeCommit({ ...rig.store.readCommit(await rig.tip(LEDGER_REF)), parents: [] }),
    );
    const before = await rig.refs();
    await expect(hub.step()).rejects.toThrow('not trusted');
    expect(await rig.refs()).toBe(before);
    await rig.hub({ keys: keysOf(hubKey), recover: true }).step();
    expect((await rig.ledger()).epoch).toBe(2);
  });

  it('is signed from then on once the operator passes --trust-ledger, and never again unsigned', async () => {
    const rig = await HubRig.published({ usesGit: 'whenNeeded' });
    const keys = keysOf(hubKey);
    await expect(rig.hub({ keys, recover: true }).step()).rejects.toThrow(
      `--trust-ledger ${await rig.tip(LEDGER_REF)}`,
    );
    await rig.hub({ keys, trustLedger: await rig.tip(LEDGER_REF) }).step();
    for (const ref of [LEDGER_REF, workRef('a'), workRef('b')]) expect(await signedBy(rig, hubKey, ref)).toBe(true);
    await expect(rig.hub().step()).rejects.toThrow('--signing-key');
  });

  it('and the work branches are signed anew under a new key, and two hubs do not fight over it', async () => {
    const { rig } = await signedFleet();
    const [old, renewed] = [rig.hub({ keys: keysOf(hubKey, nextKey) }), rig.hub({ keys: keysOf(nextKey, hubKey) })];
    await old.step();
    await renewed.step();
    const settled = await rig.refs();
    for (const hub of [old, renewed, rig.hub({ keys: keysOf(nextKey) })]) await hub.step();
    expect(await rig.refs()).toBe(settled);
    for (const ref of [LEDGER_REF, workRef('a'), workRef('b')]) expect(await signedBy(rig, nextKey, ref)).toBe(true);
  });
});

it('takes a source commit only from a listed signer, and otherwise stays on the last one', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const hub = rig.hub({ keys: { source: () => [nextKey.publicKey] } });
  await as(rig, nextKey).commit(source('one'));
  await hub.step();
  for (const key of [undefined, stranger]) {
    await as(rig, key).commit(source('two'));
    expect(codes(await hub.step())).toEqual(['UntrustedSource', 'SourceRefused']);
    expect(await rig.value('a')).toBe('one');
  }
});
