import { expect, test } from 'vitest';
import { LEDGER_REF } from '../../../src/state/refs.js';
import { HubRig, INTERVAL_MS } from '../rig.js';

test('a cluster that is dead when the ledger is recovered falls silent, and counts as reporting only once it has', async () => {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  for (const name of ['a', 'b']) {
    await rig.report(name);
    await rig.heartbeat(name);
  }
  await rig.force(LEDGER_REF, undefined);
  const hub = rig.hub({ recover: true });
  await hub.step();
  await rig.report('a');
  const livenessAfter = async (polls: number, alive: string[]) => {
    for (let poll = 0; poll < polls; poll++) {
      rig.time += INTERVAL_MS;
      for (const name of alive) await rig.heartbeat(name);
      await hub.step();
    }
    return (await rig.ledger()).members.get('b').liveness;
  };

  expect(await livenessAfter(3, ['a'])).toBe('NeverReported');
  expect(await livenessAfter(4, ['a'])).toBe('Silent');
  expect(await livenessAfter(2, ['a', 'b'])).toBe('NeverReported');
  await rig.report('b');
  expect(await livenessAfter(1, ['a', 'b'])).toBe('Reporting');
});
