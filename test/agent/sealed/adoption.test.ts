import { expect, test } from 'vitest';
import { keyOfManifest, refOf } from '../../../src/api/kubernetes/identity.js';
import { configMap, deployment, job } from '../../support/manifests.js';
import { onceRig, seal } from '../once-rig.js';

const metadata = { namespace: 'default' };
const PASSWORD = ['/data/password'];
const OVERWRITE = { conflictResolution: 'Overwrite' };
const secret = (password, name = 'db') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  data: { password: btoa(password) },
});
const db = secret('');
const passwordIn = (rig, object = db) => atob(rig.live(object).data.password);
const generated = (password, ...lineage) => seal(secret(password), PASSWORD, { lineage });

function web(...env) {
  const manifest = deployment('web', 1, { metadata });
  manifest.spec.template.spec.containers[0].env = env.map(([name, value]) => ({ name, value }));
  return manifest;
}

test('an install and an upgrade need no answer from the hub, even without an inventory, and drift is repaired', async () => {
  const rig = onceRig();
  expect(await rig.sync([await generated('first', 'r1')])).toEqual([]);
  rig.cluster.patch('someone', keyOfManifest(db), { data: { password: btoa('by hand') } });
  rig.loseInventory();
  expect(await rig.once()).toEqual([]);
  expect(passwordIn(rig)).toBe('first');

  rig.cluster.patch('someone', keyOfManifest(db), { metadata: { annotations: null }, data: { password: btoa('x') } });
  expect(await rig.once()).toEqual([]);
  expect(passwordIn(rig)).toBe('first');
  expect(await rig.sync([await generated('second', 'r2', 'r1')])).toEqual([]);
  expect(passwordIn(rig)).toBe('second');
});

test('a running release is held whole until the hub has its values, which are reported only once they may be adopted', async () => {
  const rig = onceRig();
  rig.cluster.apply('helm', secret('from-helm'));
  rig.cluster.apply('helm', web(['INJECTED', 'x'], ['SUM', 'live-checksum']));
  rig.cluster.apply('helm', configMap('looked-up', { a: '1' }, metadata));
  const plain = configMap('looked-up', { a: '1' }, { ...metadata, annotations: { 'gitmada.io/chart': 'default/db' } });
  const copy = secret('', 'copy');
  const release = (password, sum, ...lineage) =>
    Promise.all([
      generated(password, ...lineage),
      seal(secret(password, 'copy'), PASSWORD, { lineage }),
      seal(web(['SUM', sum]), ['/spec/template/spec/containers/0/env/0/value'], { lineage }),
      plain,
    ]);
  const fresh = await release('generated', 'new-checksum', 'r1');

  await rig.sync(fresh);
  expect(rig.reportOn(copy)).toMatchObject({
    reason: 'Conflict',
    message: expect.stringContaining('Secret default/db'),
  });
  expect(rig.report().liveValues).toBeUndefined();

  expect(await rig.sync(fresh, OVERWRITE)).toHaveLength(3);
  expect([passwordIn(rig), rig.live(copy), rig.reportOn(copy).reason]).toEqual([
    'from-helm',
    undefined,
    'AdoptingValues',
  ]);
  const { objects, previous } = await rig.liveValues();
  expect(objects.flatMap(({ values }) => Object.values(values))).toEqual([btoa('from-helm'), 'live-checksum']);
  expect(previous.map((each) => each.metadata.name)).toEqual(['db', 'looked-up', 'web']);
  expect(rig.output()).not.toMatch(new RegExp(`from-helm|live-checksum|${btoa('from-helm')}`));
  const tip = rig.tip();
  await rig.once();
  expect(rig.tip()).toBe(tip);

  // The hub may have its reasons for another value, once it has seen the live one.
  const answered = await release('from-helm', 'other-checksum', 'r2', 'r1', ...objects.map(({ mark }) => mark));
  expect(await rig.sync(answered, OVERWRITE)).toEqual([]);
  expect([passwordIn(rig), passwordIn(rig, copy), rig.report().liveValues]).toEqual([
    'from-helm',
    'from-helm',
    undefined,
  ]);
});

test('a hook does not start while the hub holds back the Work of a Secret that it has not seen', async () => {
  const rig = onceRig();
  rig.cluster.apply('helm', secret('from-helm'));
  const hook = job('setup', { metadata, image: 'generated' });
  const release = [{ ref: refOf(db), pointers: PASSWORD }];
  const sealed = (...lineage) => seal(hook, ['/spec/template/spec/containers/0/image'], { lineage, release });
  await rig.sync([await sealed('r1')], OVERWRITE);
  expect(rig.live(hook)).toBeUndefined();
  const [{ values, mark }] = (await rig.liveValues()).objects;
  expect(values).toEqual({ '/data/password': btoa('from-helm') });

  await rig.sync([await sealed('r2', mark)], OVERWRITE);
  expect(rig.live(hook).spec).toMatchObject({
    suspend: false,
    template: { spec: { containers: [{ image: 'generated' }] } },
  });
});

test.each([
  ['the ledger was rewound to before an upgrade', async (rig) => rig.sync([await generated('live', 'r2', 'r1')])],
  ['the source held the Secret', (rig) => rig.sync([secret('live')])],
  [
    'the Secret was kept when its release was removed, and has changed since',
    async (rig) => {
      await rig.sync([await generated('old', 'r1')], { preserveOnDeletion: true });
      await rig.sync([]);
      rig.cluster.patch('helm', keyOfManifest(db), { data: { password: btoa('live') } });
    },
  ],
])('the live password stays if %s', async (_, before) => {
  const rig = onceRig();
  await before(rig);
  await rig.sync([await generated('generated', 'r3', 'r1')], OVERWRITE);
  expect(passwordIn(rig)).toBe('live');
  expect((await rig.liveValues()).objects[0].values).toEqual({ '/data/password': btoa('live') });
});

test('a Secret that appears between the check and the write is not written over', async () => {
  const rig = onceRig();
  rig.refuses = (name) => {
    if (name === 'db' && !rig.live(db)) rig.cluster.apply('helm', secret('from-helm'));
    return false;
  };
  await rig.sync([await generated('generated', 'r1')], OVERWRITE);
  expect(passwordIn(rig)).toBe('from-helm');
});

test('objects for lookup are left out when there is no room', async () => {
  const rig = onceRig();
  const annotations = { 'gitmada.io/chart': 'default/db' };
  const large = (size) =>
    [1, 2].map((n) => configMap(`large-${n}`, { a: 'x'.repeat(size) }, { ...metadata, annotations }));
  for (const object of [secret('live'), ...large(2.1 * 2 ** 20)]) rig.cluster.apply('helm', object);
  rig.refuses = (name) => name.startsWith('large') && 'Not yet';
  await rig.sync([await generated('generated', 'r1'), ...large(1)], OVERWRITE);
  expect((await rig.liveValues()).previous.map((each) => each.metadata.name)).toEqual(['db', 'large-1']);
});
