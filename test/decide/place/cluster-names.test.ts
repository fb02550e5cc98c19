import { expect, test } from 'vitest';
import { cluster, configMap, on, policy } from '../../support/manifests.js';
import { PaperFleet } from '../../support/paper-fleet.js';

test('a missing comma in the clusterNames of one policy moves nothing that another places', async () => {
  const [slipped, settings] = [configMap('a-slip'), configMap('settings')];
  const fleet = new PaperFleet();
  await fleet.commit(
    ['east', 'north', 'west'].map((name) => cluster(name)),
    slipped,
    policy('slipped', [slipped], on('east north')),
    settings,
    policy('settings', [settings], { clusterAffinity: { exclude: ['west'] } }),
  );
  expect(fleet.placed('a-slip')).toEqual({});
  expect(fleet.placed('settings')).toEqual({ east: true, north: true });
});
