import { expect, it } from 'vitest';
import { cluster } from '../support/manifests.js';
import { HubRig } from './rig.js';

it('tells only the agents whose period it derived to take turns', async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const every = (name, period) => cluster(name, { annotations: { 'gitmada.io/heartbeat': period } });
  const fleet = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Fleet',
    metadata: { name: 'f' },
    spec: { pushesPerMinute: 9 },
  };
  await rig.commit([cluster('a'), every('b', '40s'), every('c', '30s'), fleet]);
  await rig.hub().step();
  const settings = [];
  for (const name of ['a', 'b', 'c']) settings.push((await rig.work(name)).settings);
  expect(settings).toEqual([
    { heartbeatSeconds: 40, takesTurns: true },
    { heartbeatSeconds: 40, takesTurns: false },
    { heartbeatSeconds: 30 },
  ]);
});
