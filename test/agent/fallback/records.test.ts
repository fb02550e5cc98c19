import { expect, it } from 'vitest';
import { AcceptedStamp } from '../../../src/agent/acceptance.js';
import { Blocked } from '../../../src/agent/fallback/blockage.js';
import { FallbackRecords } from '../../../src/agent/fallback/fallback-records.js';
import { Inventory } from '../../../src/agent/inventory.js';
import { Superseded } from '../../../src/agent/leader/superseded.js';
import { Records } from '../../../src/agent/records.js';
import { digest } from '../../../src/base/json.js';
import { KubeError } from '../../../src/kube/errors.js';
import { blockedRig } from './rig.js';

const entry = (more = {}) => ({ apiVersion: 'v1', plural: 'secrets', fleet: 'f', membership: 'm', ...more });
const stamp = (sequence) => ({ fleetId: 'f', cluster: 'a', membershipId: 'm', epoch: 1, sequence, ledgerCommit: 'c' });
const share = (digit) => ({ id: `${digit.repeat(20)}-0`, state: 'Claimed' as const });
const entriesOf = (inventory) => Object.fromEntries(inventory.keys().map((key) => [key, inventory.get(key)]));

async function load(records) {
  const [accepted, inventory] = [await AcceptedStamp.load(records), await Inventory.load(records)];
  const save = (entries, removed = []) => {
    for (const [key, each] of Object.entries(entries)) inventory.set(key, each as any);
    for (const key of removed) inventory.delete(key);
    return inventory.flush();
  };
  return { records, accepted, inventory, save };
}

function setUp() {
  const rig = blockedRig();
  const open = async (confirmLease?) => load(await FallbackRecords.open(rig.kube, rig.options, confirmLease));
  /** Reads and writes as a released agent does, and is never blocked. */
  const openConfigMaps = () => load(new Records(rig.options.kube, 'default'));
  return { ...rig, open, openConfigMaps };
}

it('gives a restarted agent the same records, and moves them back whole', async () => {
  const { open, openConfigMaps, block } = setUp();
  const first = await open();
  await first.save({ kept: entry(), edited: entry({ preserve: true }), removed: entry() });
  block(['ConfigMap']);
  await first.save({ edited: entry({ uid: 'u' }), added: entry() }, ['removed']);
  await first.inventory.confirm();
  const wanted = entriesOf(first.inventory);

  const second = await open();
  expect(entriesOf(second.inventory)).toEqual(wanted);
  block([]);
  await second.records.moveBack();
  expect([second.records.usesFallback, entriesOf((await openConfigMaps()).inventory)]).toEqual([false, wanted]);
  await second.inventory.confirm();
  await second.save({}, ['added']);
  expect((await openConfigMaps()).inventory.keys().sort()).toEqual(['edited', 'kept']);
});

it('stays ahead of a write that timed out and yet happened', async () => {
  const { open, admission } = setUp();
  const { save } = await open();
  await save({ a: entry() });
  let land;
  admission.check = ({ type }, send) => {
    if (type.kind !== 'ConfigMap') return;
    land = send;
    throw new KubeError(504, 'Timeout', 'request did not complete within requested timeout');
  };
  await save({ a: entry({ preserve: true }), b: entry() });
  await save({ a: entry() }, ['b']);
  await land();
  expect(entriesOf((await open()).inventory)).toEqual({ a: entry() });
});

it.for([
  [2, 3],
  [4, 4],
])('loses nothing if a released agent has since accepted decision %i', async ([theirs, expected]) => {
  const { open, openConfigMaps, block } = setUp();
  const ours = await open();
  await ours.save({ a: entry(), b: entry() });
  block(['ConfigMap']);
  await ours.accepted.advance(stamp(3), undefined);
  ours.inventory.started.record(share('1'), 'f');
  await ours.save({ a: entry({ preserve: true, uid: 'old' }), ours: entry() }, ['b']);

  const released = await openConfigMaps();
  await released.accepted.advance(stamp(theirs), undefined);
  released.inventory.started.record(share('2'), 'f');
  await released.save({ a: entry({ uid: 'new' }), theirs: entry() });
  block([]);
  await expect(ours.records.moveBack()).rejects.toThrow(Superseded);

  const { accepted, inventory } = await open();
  expect(accepted.stamp.sequence).toBe(expected);
  expect(entriesOf(inventory)).toEqual({
    a: entry({ preserve: true, uid: 'new' }),
    b: entry(),
    ours: entry(),
    theirs: entry(),
  });
  expect(inventory.started.report('f').started.get(0)).toBe(`${share('1').id} Claimed 0\n${share('2').id} Claimed 0\n`);
});

it('lets only one of two agents write, and none that has lost the Lease', async () => {
  const { open, block } = setUp();
  const [first, second, deposed] = [await open(), await open(), await open(() => Promise.reject(new Superseded('')))];
  block(['ConfigMap']);
  await expect(deposed.save({ c: entry() })).rejects.toThrow(Superseded);
  await first.save({ a: entry() });
  await expect(second.save({ b: entry() })).rejects.toThrow(Superseded);
  await (await open()).save({ d: entry() });
  await expect(first.inventory.verify()).rejects.toThrow(Superseded);
  expect((await open()).inventory.keys()).toEqual(['a', 'd']);
});

it('holds the entries of 4,000 applied objects, and when full still accepts a commit', async () => {
  const { open, block, cluster } = setUp();
  const { save, accepted } = await open();
  const many = (count, keyOf) =>
    Object.fromEntries(
      Array.from({ length: count }, (_, n) => [
        keyOf(n),
        entry({ uid: digest(n) + digest(-n), applied: { digest: digest([n]), fingerprint: digest({ n }) } }),
      ]),
    );
  block(['ConfigMap']);
  await save(many(4000, (n) => `/Secret/team-${n % 40}/service-${n}`));
  expect((await open()).inventory.keys()).toHaveLength(4000);

  const long = (n) => Array.from({ length: 100 }, (_, part) => digest([n, part])).join('');
  await expect(save(many(200, long))).rejects.toThrow(Blocked);
  await accepted.advance(stamp(2), 'proof'.repeat(300));
  expect((await open()).accepted.stamp.sequence).toBe(2);
  const [{ metadata }] = cluster.objects('ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io');
  expect(JSON.stringify(metadata.annotations).length).toBeLessThan(256 * 1024);
});
