import { describe, expect, it } from 'vitest';
import { LEDGER_REF, WORK_REFS, workRef } from '../../../src/state/refs.js';
import { cluster, configMap, policy } from '../../support/manifests.js';
import { HubRig, INTERVAL_MS, basics } from '../rig.js';
import { deepen, enforce, mostRefs, noForcePushes, noPushes, onlyCommitter } from './host-rules.js';

const fleetOf = (count, value) => [
  Array.from({ length: count }, (_, n) => cluster(`c${n}`)),
  policy('all'),
  configMap('app', { value }),
];
const length = async (rig, ref) => Number(await rig.git('rev-list', '--count', ref));

describe('a rule against force-pushes', () => {
  it.each([
    ["a forge's", (rig) => enforce(rig, noForcePushes())],
    ["git's own", (rig) => rig.git('config', 'receive.denyNonFastForwards', 'true')],
  ])('has the ledger and the work branches continue their history: %s', async (_, forbid) => {
    const rig = await HubRig.published();
    for (const ref of [LEDGER_REF, workRef('a')]) await deepen(rig, ref);
    // The hub has to repair this branch.
    await rig.git('update-ref', workRef('b'), await rig.tip('refs/heads/main'));
    const { stamp } = await rig.work('a');
    const message = await rig.git('log', '-1', '--format=%B', workRef('a'));
    const restamped = message.replace(stamp.ledgerCommit, await rig.tip(LEDGER_REF));
    await rig.git('update-ref', workRef('a'), await rig.git('commit-tree', `${workRef('a')}^{tree}`, '-m', restamped));
    await forbid(rig);
    for (const value of ['two', 'three']) {
      await rig.commitOnTop(basics(value));
      expect((await rig.hub().step()).diagnostics).toEqual([]);
      expect([await rig.value('a'), await rig.value('b')]).toEqual([value, value]);
      expect((await rig.work('a')).stamp.ledgerCommit).toBe(await rig.tip(LEDGER_REF));
    }
    expect([await length(rig, LEDGER_REF), await length(rig, workRef('a'))]).toEqual([3, 3]);
    await rig.git('fsck', '--strict');
  });

  it('on one branch leaves the others to start again', async () => {
    const rig = await HubRig.published();
    for (const name of 'ab') await deepen(rig, workRef(name));
    await rig.commit(basics('two'));
    enforce(rig, noForcePushes('*/work/a'));
    expect((await rig.hub().step()).diagnostics).toEqual([]);
    expect([await length(rig, workRef('a')), await length(rig, workRef('b'))]).toEqual([2, 1]);
  });

  it('lets a damaged ledger be recovered', async () => {
    const rig = await HubRig.published();
    await rig.forceFiles(LEDGER_REF, { file: 'text' }, 'Damage\n\nGitmada-Depth: 5000\n');
    enforce(rig, noForcePushes());
    await rig.hub({ recover: true }).step();
    expect((await rig.work('a')).stamp.epoch).toBe(2);
  });
});

it.each([2, 5])('publishes under a cap of %i refs a push, and remembers the size that worked', async (cap) => {
  const rig = await HubRig.create();
  const sizes = enforce(rig, mostRefs(cap));
  const hub = rig.hub({ around: { push: (proceed) => proceed().then(reworded) } });
  for (const value of ['one', 'two']) {
    await rig.commit(fleetOf(8, value));
    sizes();
    expect((await hub.step()).diagnostics).toEqual([]);
    expect(await rig.value('c7')).toBe(value);
  }
  expect(sizes()).toEqual(cap === 2 ? [1, 2, 2, 2, 2] : [1, 4, 4]);
});

function reworded(results) {
  const reason = 'push declined due to repository rule violations';
  return new Map([...results].map(([ref, { ok }]) => [ref, ok ? { ok } : { ok, reason }]));
}

it('spends few pushes on a host that refuses every work branch, and catches up afterwards', async () => {
  const rig = await HubRig.create();
  await rig.commit(fleetOf(40, 'one'));
  const sizes = enforce(rig, noPushes('*/work/*'));
  const hub = rig.hub();
  expect((await hub.step()).diagnostics).toHaveLength(40);
  expect(sizes().length).toBeLessThan(15);
  rig.time += 6 * INTERVAL_MS;
  await hub.step();
  expect(sizes()).toEqual([1, 1, 1, 1]);
  enforce(rig);
  rig.time += 6 * INTERVAL_MS;
  expect((await hub.step()).diagnostics).toEqual([]);
  expect((await rig.remote.listRefs([WORK_REFS])).size).toBe(40);
});

it("names the flag when a rule refuses the committer's address, and passes with another address", async () => {
  const rig = await HubRig.create();
  await rig.commit(basics());
  enforce(rig, onlyCommitter('bot@example.com'));
  await expect(rig.hub().step()).rejects.toThrow(/does not follow the pattern.*--committer-email/);
  await rig.hub({ keys: { committer: { name: 'Fleet Bot', email: 'bot@example.com' } } }).step();
  for (const ref of [LEDGER_REF, workRef('a')])
    expect(await rig.git('log', '--format=%an %ae, %cn %ce', ref)).toBe(
      'Fleet Bot bot@example.com, Fleet Bot bot@example.com',
    );
});
