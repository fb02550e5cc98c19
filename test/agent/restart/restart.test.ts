import { expect, test } from 'vitest';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { restartTriggersOf } from '../../../src/api/kubernetes/restart-on-change.js';
import { configMap, deployment, job } from '../../support/manifests.js';
import { onceRig, seal } from '../once-rig.js';
import { advance, hangingRig } from '../schedule/hanging-rig.js';

const ON = { 'gitmada.io/restart-on-change': 'true' };
const config = (value, metadata = {}) => configMap('settings', { value }, { namespace: 'default', ...metadata });
const secret = (password) =>
  seal(
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'db', namespace: 'default' },
      data: { password: btoa(password) },
    },
    ['/data/password'],
  );
const volumes = [
  { name: 'a', configMap: { name: 'settings' } },
  { name: 'b', secret: { secretName: 'db' } },
];
const web = ({ annotations = ON, replicas = 1, image = 'web:1' } = {}) =>
  deployment('web', replicas, { metadata: { namespace: 'default', annotations }, image, volumes });

/** Returns a function that counts the changes to the pod template since it was last called. */
function countRolls({ cluster }) {
  let rolls = 0;
  cluster.onWrite(({ before, after }) => {
    if (before?.kind === 'Deployment' && JSON.stringify(before.spec.template) !== JSON.stringify(after?.spec.template))
      rolls++;
  });
  return () => [rolls, (rolls = 0)][0];
}

test('pods roll once for new data, and for nothing else', async () => {
  const rig = onceRig();
  const rolls = countRolls(rig);
  const rollsFor = async (...manifests) => {
    expect(await rig.sync(await Promise.all(manifests), { conflictResolution: 'Overwrite' })).toEqual([]);
    return rolls();
  };
  for (const object of [config('0'), web({ annotations: {} })]) rig.cluster.apply('helm', object);
  expect(await rollsFor(config('1'), secret('one'), web()), 'adoption').toBe(0);
  const first = rig.live(web()).metadata.annotations['gitmada.io/pod-config'];
  expect(await rollsFor(config('1', { labels: { a: 'b' } }), secret('one'), web()), 'a label, and a new seal').toBe(0);
  expect(await rollsFor(config('1'), secret('two'), web()), 'a password').toBe(1);
  expect(await rollsFor(config('2'), secret('one'), web({ image: 'web:2' })), 'everything').toBe(1);
  const hashes = (text) => Object.values(JSON.parse(text).data).map(([, hash]) => hash);
  expect(
    hashes(first).filter((hash) => rig.live(web()).metadata.annotations['gitmada.io/pod-config'].includes(hash)),
  ).toEqual([]);

  rig.cluster.patch('someone', keyOfManifest(config('')), { data: { value: 'by hand' } });
  rig.cluster.delete('someone', '/Secret/default/db');
  rig.loseInventory();
  expect(await rollsFor(config('2'), secret('one'), web({ image: 'web:2' })), 'repairs').toBe(0);
  rig.loseInventory();
  expect(await rollsFor(config('3'), secret('one'), web({ image: 'web:2' })), 'without an inventory').toBe(1);
  rig.cluster.delete('someone', '/Secret/system/gitmada-restart-key');
  expect(await rollsFor(config('3'), secret('one'), web({ image: 'web:2' })), 'without the key').toBe(0);
  expect(await rollsFor(config('4'), secret('one'), web({ image: 'web:2', annotations: {} })), 'turned off').toBe(0);
  expect(await rollsFor(config('4'), secret('one'), web({ image: 'web:2' })), 'turned on').toBe(0);
  const ignoring = web({
    image: 'web:2',
    annotations: { ...ON, 'gitmada.io/ignore-fields': '/spec/template/metadata/annotations' },
  });
  expect(await rollsFor(config('5'), secret('one'), ignoring), 'among ignored annotations').toBe(1);
});

test('pods roll only when all new data is in the cluster, and meanwhile are scaled but not called healthy', async () => {
  const rig = onceRig();
  await rig.sync([config('1'), await secret('one'), web()]);
  rig.cluster.settle();
  const rolls = countRolls(rig);
  const changed = [config('2'), await secret('two')];
  rig.publish([...changed, web()]);
  expect(await rig.dryRun()).toContain('expect its pods to be replaced');
  rig.refuses = (name) => name === 'db' && 'No';
  await rig.sync([...changed, web({ replicas: 2 })]);
  expect(rig.live(web()).spec.replicas).toBe(2);
  expect(rig.reportOn(web())).toMatchObject({ applied: false, health: 'Unknown', reason: 'WaitingForConfig' });
  await rig.sync([...changed, web({ image: 'web:2' })]);
  expect(rolls()).toBe(0);

  rig.refuses = (name) => name === 'web' && 'The agent crashes here';
  await rig.once();
  rig.refuses = undefined;
  await rig.once();
  await rig.once();
  expect([rolls(), rig.live(web()).spec.template.spec.containers[0].image]).toEqual([1, 'web:2']);
});

test('a running agent rolls the pods right after a slow write of their ConfigMap, and no report calls the old ones healthy', async () => {
  const rig = hangingRig();
  await rig.begin([config('1'), web()]);
  rig.cluster.settle();
  await advance(20_000);
  expect(rig.reportOn(web()).health).toBe('Healthy');
  const rolls = countRolls(rig);
  rig.webhook = {
    covers: ({ verb, name }) => verb === 'write' && name === 'settings',
    timeoutMs: 20_000,
    failsOpen: true,
  };
  rig.release([config('2'), web()]);
  await rig.timeUntil(() => rig.live(config('')).data.value === '2');
  expect(rolls()).toBe(0);
  expect(await rig.timeUntil(() => rolls() === 1)).toBeLessThan(500);
  await advance(20_000);
  const reports = rig.reports.filter(({ accepted }) => accepted.sequence === 2);
  expect(new Set(reports.map(({ works }) => works.get(keyOfManifest(web())).health))).toEqual(
    new Set(['Unknown', 'Unhealthy']),
  );
});

test("the key outlasts an apply of the empty Secret that the agent's chart has for it", async () => {
  const rig = onceRig();
  const empty = (labels) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'gitmada-restart-key', namespace: 'system', labels },
  });
  await rig.sync([config('1'), web()]);
  const rolls = countRolls(rig);
  await rig.sync([empty({ version: '1' }), config('2'), web()], { conflictResolution: 'Overwrite' });
  await rig.sync([empty({ version: '2' }), config('3'), web()]);
  expect(rolls()).toBe(2);
});

test('a workload follows what its containers read, and a Job follows nothing', () => {
  const ref = (name) => ({ name });
  const pod = {
    initContainers: [{ envFrom: [{ configMapRef: ref('init') }, { secretRef: ref('init') }] }],
    containers: [
      { env: [{ valueFrom: { configMapKeyRef: ref('env') } }, { valueFrom: { secretKeyRef: ref('env') } }] },
    ],
    volumes: [...volumes, { projected: { sources: [{ configMap: ref('projected') }, { secret: ref('projected') }] } }],
    imagePullSecrets: [ref('registry')],
  };
  const workload = deployment('web', 1, { metadata: { annotations: ON }, ...pod });
  const names = (manifest) => restartTriggersOf(manifest).map((key) => key.replace('/default/', ' ').slice(1));
  expect(names(workload)).toEqual([
    ...['ConfigMap env', 'ConfigMap init', 'ConfigMap projected', 'ConfigMap settings'],
    ...['Secret db', 'Secret env', 'Secret init', 'Secret projected'],
  ]);
  expect(names({ ...workload, apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout' })).toEqual(names(workload));
  expect(names({ ...job('j'), metadata: workload.metadata, spec: workload.spec })).toEqual([]);
});

test('a new workload starts with the new data, and one that was deleted by hand comes back at once', async () => {
  const rig = onceRig();
  const rolls = countRolls(rig);
  await rig.sync([config('1')]);
  rig.refuses = (name) => name === 'settings' && 'No';
  await rig.sync([config('2'), web()]);
  expect([rig.live(web()), rig.reportOn(web()).reason]).toEqual([undefined, 'WaitingForConfig']);
  rig.refuses = undefined;
  await rig.once();
  expect([rig.live(web()).kind, rolls()]).toEqual(['Deployment', 0]);

  rig.refuses = (name) => name === 'settings' && 'No';
  await rig.sync([config('3'), web()]);
  rig.cluster.delete('someone', keyOfManifest(web()));
  await rig.once();
  expect(rig.live(web())).toBeDefined();
});
