import { expect, it } from 'vitest';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { writeLedger } from '../../../src/state/ledger-branch.js';
import { LEDGER_REF } from '../../../src/state/refs.js';
import { approval, cluster, job, policy } from '../../support/manifests.js';
import { HubRig } from '../rig.js';

it('puts back the remembered runs that a hub of release 0.1.0 drops during a rolling upgrade', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const hub = rig.hub();
  const push = async (...objects) => {
    await rig.commit([cluster('a'), policy('all'), ...objects]);
    await hub.step();
    await rig.report('a');
    await hub.step();
  };
  await push(job('j'));
  await push(approval('remove', { resources: [job('j')] }));

  const reader = new FleetReader(rig.remote);
  const { ledger, refs } = await reader.read();
  const { remembered, clock, ...known } = ledger;
  expect(remembered.entries()).toHaveLength(1);
  const from = refs.get(LEDGER_REF);
  const to = writeLedger(reader.store, { ...known, sequence: known.sequence + 1 }, { previous: from, now: rig.time });
  await rig.remote.push(reader.store, { updates: [{ ref: LEDGER_REF, from, to }] });

  await hub.step();
  expect((await rig.ledger()).remembered?.entries()).toEqual(remembered.entries());
  await push(job('j'));
  expect((await rig.work('a')).works.size).toBe(0);
});
