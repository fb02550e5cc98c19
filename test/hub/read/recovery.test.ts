import { expect, test } from 'vitest';
import { HubStopped } from '../../../src/hub/read/consistency.js';
import { LEDGER_REF, workRef } from '../../../src/state/refs.js';
import { cluster, policy } from '../../support/manifests.js';
import { HubRig, basics } from '../rig.js';

/** Two decisions, and a report of the second. */
async function fleet() {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  await rig.commit(basics('two'));
  await rig.hub().step();
  await rig.report('a');
  return rig;
}

const lose = (rig) => rig.force(LEDGER_REF, undefined);

test.each([
  ['missing', lose],
  ['rewound', (rig) => rig.git('update-ref', LEDGER_REF, `${LEDGER_REF}~`)],
  ['overwritten', (rig) => rig.forceFiles(LEDGER_REF, { 'README.md': 'hello' })],
  [
    'rewritten at the same sequence',
    async (rig) =>
      rig.git('update-ref', LEDGER_REF, await rig.git('commit-tree', `${LEDGER_REF}^{tree}`, '-m', 'Copy')),
  ],
  [
    'left with a file for a folder',
    async (rig) => {
      const files = { bindings: 'none' };
      for (const name of (await rig.git('ls-tree', '--name-only', LEDGER_REF)).match(/.*\.json/g)) {
        files[name] = await rig.git('show', `${LEDGER_REF}:${name}`);
      }
      await rig.forceFiles(LEDGER_REF, files);
    },
  ],
])('a ledger that is %s stops the hub, and recovery holds every deletion', async (_, damage) => {
  const rig = await fleet();
  const { fleetId } = await rig.ledger();
  await damage(rig);
  await rig.commit([cluster('a'), cluster('b'), policy('all')]);
  const refs = await rig.refs();
  const failure = await rig
    .hub()
    .step()
    .catch((error) => error);
  expect(failure).toBeInstanceOf(HubStopped);
  expect(failure.message).toContain('gitmada hub --recover');
  expect(await rig.refs()).toBe(refs);

  await rig.hub({ recover: true }).step();
  await rig.hub().step();
  expect(await rig.ledger()).toMatchObject({ fleetId, epoch: 2 });
  expect((await rig.work('a')).stamp).toMatchObject({ fleetId, epoch: 2 });
  expect([await rig.value('a'), await rig.value('b')]).toEqual(['two', 'two']);
});

test('a report alone shows that ledger and work branches were restored from a backup', async () => {
  const rig = await fleet();
  for (const ref of [LEDGER_REF, workRef('a'), workRef('b')]) await rig.git('update-ref', ref, `${ref}~`);
  await expect(rig.hub().step()).rejects.toThrow(/the report of a names a decision 2/);
  await rig.hub({ recover: true }).step();
  expect(await rig.value('a')).toBe('two');
});

test('an agent of another fleet does not stop the hub', async () => {
  const rig = await fleet();
  await rig.report('b', { accepted: { ...(await rig.work('b')).stamp, fleetId: 'other', sequence: 99 } });
  await rig.commit(basics('three'));
  await rig.hub().step();
  expect(await rig.value('a')).toBe('three');
});

test('--recover leaves a sound ledger alone, and does not cover a later loss', async () => {
  const rig = await fleet();
  const hub = rig.hub({ recover: true });
  await hub.step();
  expect((await rig.ledger()).epoch).toBe(1);
  await lose(rig);
  await expect(hub.step()).rejects.toThrow(HubStopped);
});

test('--recover waits for a source that can be read', async () => {
  const rig = await fleet();
  await lose(rig);
  await rig.commit('kind: [');
  const hub = rig.hub({ recover: true });
  await hub.step();
  expect(await rig.ledger()).toBeUndefined();
  await rig.commit(basics('three'));
  await hub.step();
  expect(await rig.value('a')).toBe('three');
});

test('a ledger of a newer format is never replaced, not even by --recover', async () => {
  const rig = await fleet();
  const newer = await rig.forceFiles(LEDGER_REF, { 'ledger.json': '{"formatVersion": 99}' });
  await expect(rig.hub({ recover: true }).step()).rejects.toThrow(/format 99.*Upgrade/);
  expect(await rig.tip(LEDGER_REF)).toBe(newer);
});

test('a listing that caught another hub halfway is read again before it counts as a contradiction', async () => {
  const rig = await fleet();
  const older = await rig.git('rev-parse', `${LEDGER_REF}~`);
  let listings = 0;
  const listRefs = async (proceed) => (listings++ === 0 ? (await proceed()).set(LEDGER_REF, older) : proceed());
  await rig.hub({ recover: true, around: { listRefs } }).step();
  expect((await rig.ledger()).epoch).toBe(1);
});
