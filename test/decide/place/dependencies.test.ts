import { expect, it } from 'vitest';
import { ReportingFleet } from '../../scheduler/fixtures.js';
import { configMap, deployment, dynamic, on, policy } from '../../support/manifests.js';

const three = () => ReportingFleet.of({ a: {}, b: {}, c: {} });
const object = (kind, name) => ({ apiVersion: 'v1', kind, metadata: { name } });
const settings = configMap('settings');
const bringing = (workload, placement, spec = {}) => [
  workload,
  policy(workload.metadata.name, [workload], placement, { propagateDeps: true, ...spec }),
];
const app = (name, placement, spec = {}, replicas = 1) =>
  bringing(deployment(name, replicas, { volumes: [{ name: 'v', configMap: { name: 'settings' } }] }), placement, spec);
const workIn = (fleet, cluster) => fleet.works(cluster).find(({ manifest }) => manifest.kind === 'ConfigMap');

it('brings every kind of reference, from its own namespace only', async () => {
  const fleet = await three();
  const env = [{ name: 'A', valueFrom: { secretKeyRef: { name: 'env', key: 'k' } } }];
  const web = deployment('web', 1, {
    serviceAccountName: 'account',
    imagePullSecrets: [{ name: 'pull' }],
    initContainers: [{ name: 'init', image: 'busybox', env, envFrom: [{ configMapRef: { name: 'env-from' } }] }],
    volumes: [
      { name: 'a', persistentVolumeClaim: { claimName: 'data' } },
      { name: 'b', projected: { sources: [{ configMap: { name: 'projected' } }] } },
      { name: 'c', csi: { driver: 'd', nodePublishSecretRef: { name: 'csi' } } },
      { name: 'd', configMap: { name: 'elsewhere' } },
    ],
  });
  const ingress = {
    ...object('Ingress', 'door'),
    apiVersion: 'networking.k8s.io/v1',
    spec: { tls: [{ secretName: 'tls' }] },
  };
  const needed = [
    object('ServiceAccount', 'account'),
    object('PersistentVolumeClaim', 'data'),
    ...['env', 'pull', 'csi', 'tls'].map((name) => object('Secret', name)),
    ...['env-from', 'projected'].map((name) => configMap(name)),
  ];
  await fleet.setResources(
    bringing(web, on('b')),
    bringing(ingress, on('b')),
    needed,
    settings,
    configMap('elsewhere', {}, { namespace: 'other' }),
  );
  for (const { metadata } of needed) expect(fleet.placed(metadata.name), metadata.name).toEqual({ b: true });
  expect([fleet.placed('settings'), fleet.placed('elsewhere')]).toEqual([{}, {}]);
});

it('brings nothing without propagateDeps', async () => {
  const fleet = await three();
  await fleet.setResources(app('web', on('a'), { propagateDeps: false }), settings);
  expect([fleet.placed('settings'), fleet.codes]).toEqual([{}, ['NotPlaced']]);
});

it('passes over a missing dependency, and brings it once it appears', async () => {
  const fleet = await three();
  await fleet.setResources(app('web', on('a')));
  expect([fleet.placed('web'), fleet.codes]).toEqual([{ a: 1 }, []]);
  await fleet.setResources(app('web', on('a')), settings);
  expect(fleet.placed('settings')).toEqual({ a: true });
});

it('shares one among parents, takes any of their options, and leaves with each', async () => {
  const fleet = await three();
  await fleet.setResources(
    app('web', on('a', 'b')),
    app('api', on('b', 'c'), { conflictResolution: 'Overwrite' }),
    settings,
  );
  expect(fleet.placed('settings')).toEqual({ a: true, b: true, c: true });
  expect(fleet.binding('settings').requiredBy.map(({ resource }) => resource.name)).toEqual(['api', 'web']);
  expect(workIn(fleet, 'a').conflictResolution).toBe('Overwrite');

  await fleet.setResources(app('web', on('a', 'b')), settings);
  expect(fleet.placed('settings')).toEqual({ a: true, b: true });
  await fleet.setResources(app('web', on('c')), settings);
  expect(fleet.placed('settings')).toEqual({ a: true, b: true, c: true });
  fleet.reportHealthy('c');
  expect(fleet.placed('settings')).toEqual({ c: true });
  await fleet.setResources();
  expect(fleet.works('c')).toEqual([]);
});

it("adds the parents' clusters to those of its own policy", async () => {
  const fleet = await three();
  await fleet.setResources(app('web', on('a')), settings, policy('settings', [settings], on('c')));
  expect(fleet.placed('settings')).toEqual({ a: true, c: true });
  await fleet.setResources(settings, policy('settings', [settings], on('c')));
  expect(fleet.placed('settings')).toEqual({ c: true });
});

it("keeps one that lost its policy up to date where it is needed, with the parents' options", async () => {
  const fleet = await three();
  const web = app('web', on('a'), { conflictResolution: 'Overwrite' });
  await fleet.setResources(web, settings, policy('settings', [settings], on('a', 'c')));
  await fleet.setResources(web, configMap('settings', { key: 'new' }));
  expect(['a', 'c'].map((name) => fleet.manifest(name, 'settings').data.key)).toEqual(['new', 'value']);
  expect(workIn(fleet, 'a').conflictResolution).toBe('Overwrite');
});

it('does not inherit suspension, and stays while its parent is held', async () => {
  const fleet = await three();
  await fleet.setResources(app('web', on('a')), settings);
  await fleet.setResources(app('web', on('b'), { suspension: { dispatching: true } }), settings);
  expect([fleet.placed('web'), fleet.placed('settings')]).toEqual([{ a: 1 }, { a: true, b: true }]);
});

it('does not ask for a policy when it is the parent that has no place', async () => {
  const fleet = await three();
  await fleet.setResources(app('web', dynamic, {}, 1000), settings);
  expect([fleet.placed('settings'), fleet.codes]).toEqual([{}, ['Unschedulable']]);
});
