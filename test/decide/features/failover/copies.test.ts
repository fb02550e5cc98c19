import { expect, it } from 'vitest';
import { configMap, deployment, on, policy } from '../../../support/manifests.js';
import { DRAINED, OutageFleet } from '../../../support/outage-fleet.js';

const objects = [deployment('agent', 1), configMap('settings')];
const copiedTo = (...names: string[]) => policy('add-on', objects, on(...names), { failover: { cluster: {} } });

it.each([
  ['silent', (fleet: OutageFleet) => fleet.stopHeartbeats('a')],
  ['drained', (fleet: OutageFleet) => fleet.editCluster('a', DRAINED)],
])('leaves a copy on a %s cluster when another cluster gets a copy of its own', async (_, trouble) => {
  const fleet = await OutageFleet.running('ab', objects, copiedTo('a'));
  await trouble(fleet);
  await fleet.setResources(objects, copiedTo('a', 'b'));
  fleet.reportHealthy('b');
  fleet.advanceSeconds(3600);
  for (const name of ['a', 'b'])
    expect(
      fleet
        .works(name)
        .map(({ manifest }) => manifest.metadata.name)
        .sort(),
    ).toEqual(['agent', 'settings']);
});

it('leaves both copies when one cluster is silent and the other is drained', async () => {
  const fleet = await OutageFleet.running('ab', objects, copiedTo('a', 'b'));
  fleet.stopHeartbeats('a');
  await fleet.editCluster('b', DRAINED);
  fleet.advanceSeconds(3600);
  expect(fleet.placed('agent')).toEqual({ a: 1, b: 1 });
});
