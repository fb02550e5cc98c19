import { expect, test } from 'vitest';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, configMap, on, policy } from '../../support/manifests.js';

test('a missing comma in the clusterNames of one policy moves nothing that another places', async () => {
  const [slipped, settings] = [configMap('a-slip'), configMap('settings')];
  const fleet = new InMemoryFleet();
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
