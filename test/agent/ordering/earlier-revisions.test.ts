import { expect, test } from 'vitest';
import { configMap, deployment } from '../../support/manifests.js';
import { onceRig } from '../once-rig.js';
import { advance, hangingRig } from '../schedule/hanging-rig.js';

const [WEB, DB] = ['apps/Deployment/default/web', 'apps/Deployment/default/db'];
const HELD = { [WEB]: { needs: [DB] }, [DB]: { heldBy: 'Suspension' } };
const MET = { [WEB]: { needs: [DB] } };
const metadata = { namespace: 'default', annotations: { 'gitmada.io/restart-on-change': 'true' } };
const volumes = [{ name: 'a', configMap: { name: 'settings' } }];
const web = (version, replicas = 2) => deployment('web', replicas, { metadata, image: `web:${version}`, volumes });
const release = (version, replicas = 2) => [
  configMap('settings', { version: `${version}` }, { namespace: 'default' }),
  web(version, replicas),
];

function stateOf(rig) {
  const { replicas, template } = rig.live(web(0))?.spec ?? {};
  return [template?.spec.containers[0].image, replicas, template?.metadata.annotations?.['gitmada.io/restarts']];
}

test('while its update waits, an object is repaired and scaled at its earlier revision, and its pods do not roll', async () => {
  const rig = hangingRig();
  await rig.begin(release(1));
  const after = async (change: () => unknown) => {
    change();
    await advance(3000);
    return stateOf(rig);
  };
  expect(await after(() => rig.release(release(2), {}, HELD))).toEqual(['web:1', 2, undefined]);
  expect(await after(() => rig.cluster.patch('someone', WEB, { spec: { replicas: 0 } }))).toEqual([
    'web:1',
    2,
    undefined,
  ]);
  expect(await after(() => rig.release(release(2, 5), {}, HELD)), 'a failover').toEqual(['web:1', 5, undefined]);
  await advance(20_000);
  expect(rig.reportOn(web(0))).toMatchObject({ applied: false, reason: 'AwaitingDependency', wanted: 5 });
  const withConfig = { ...HELD, '/ConfigMap/default/settings': HELD[WEB] };
  expect(await after(() => rig.release(release(3, 6), {}, withConfig)), 'whose ConfigMap waits').toEqual([
    'web:1',
    6,
    undefined,
  ]);
  expect(await after(() => rig.release(release(2, 5), {}, MET))).toEqual(['web:2', 5, '1']);
});

test('a new agent process finds the earlier revision in the history of the work branch', async () => {
  const rig = onceRig();
  await rig.sync(release(1));
  rig.publish(release(2), { order: HELD });
  await rig.sync(release(3), { order: HELD });
  rig.cluster.delete('someone', WEB);
  rig.cluster.settle();
  await rig.once();
  expect([stateOf(rig), rig.reportOn(web(0)).reason]).toEqual([['web:1', 2, undefined], 'AwaitingDependency']);
  await rig.sync(release(3), { order: MET });
  expect(stateOf(rig)).toEqual(['web:3', 2, undefined]);
});
