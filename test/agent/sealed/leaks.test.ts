import { expect, test } from 'vitest';
import { unpackFields } from '../../../src/agent/apply/merge/remembered-fields.js';
import { observeObject } from '../../../src/agent/live/observation.js';
import { liveValuesAt } from '../../../src/agent/sealed/live-fields.js';
import { Redactor } from '../../../src/agent/sealed/redactor.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { builtinInterpreter } from '../../../src/kinds/builtin.js';
import { configMap, deployment, widgetCrd } from '../../support/manifests.js';
import { onceRig, seal } from '../once-rig.js';

const metadata = { namespace: 'default' };
const SECRET = 'hunter2-zq';
const config = (name = 'db', url = `postgres://app:${SECRET}@db`) => configMap(name, { url }, metadata);

test('a ciphertext opens only in its own object, and only with its key', async () => {
  const rig = onceRig();
  const sealed = await seal(config(), ['/data/url']);
  const other = 'age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p';
  const failures = await rig.sync([
    sealed,
    { ...sealed, metadata: { ...sealed.metadata, name: 'copy' } },
    await seal(config('other'), ['/data/url'], { to: other }),
  ]);
  expect(failures.sort()).toEqual([
    expect.stringContaining('not those of this ConfigMap'),
    expect.stringContaining("None of the agent's keys opens the ConfigMap"),
  ]);
  expect(rig.live(sealed)).toMatchObject({ data: config().data });
  expect(rig.live(sealed).sealedData).toBeUndefined();
});

test("no value gets into an error's text or the inventory, even as the key of a list element", async () => {
  const rig = onceRig();
  const web = deployment('web', 1, { metadata });
  web.spec.template.spec.containers[0].env = [{ name: SECRET, value: SECRET }];
  const env = '/spec/template/spec/containers/0/env/0';
  rig.refuses = (name) =>
    name === 'db' && `.data.typo: field not declared in schema; the password ${SECRET} is too weak`;
  const failures = await rig.sync([
    await seal(web, [`${env}/name`, `${env}/value`]),
    await seal(config(), ['/data/url']),
  ]);
  expect(failures).toEqual([expect.stringMatching(/422 Invalid for typo: unknown field.*withheld/)]);
  const entry = JSON.parse(rig.inventory()[0].data.json)[keyOfManifest(web)];
  const remembered = JSON.stringify(unpackFields(entry.applied.fields).paths);
  expect(remembered).toContain('f:image');
  expect(rig.output() + remembered + JSON.stringify(rig.inventory())).not.toContain(SECRET);
});

test('the cause that is found in a pod does not quote a value', async () => {
  const rig = onceRig();
  const web = deployment('web', 1, { metadata, image: `${SECRET}/web:1` });
  await rig.sync([await seal(web, ['/spec/template/spec/containers/0/image'])]);
  rig.cluster.setHealthy(keyOfManifest(web), false, 'Image');
  rig.cluster.settle();
  await rig.once();
  expect(rig.reportOn(web)).toMatchObject({ reason: 'ImagePullBackOff', message: expect.stringContaining('withheld') });
  expect(rig.output()).not.toContain(SECRET);
});

test('a fingerprint cannot be computed from a guess at the values', () => {
  const fingerprintWith = (salt) => {
    const object = config();
    Object.assign(object.metadata, { annotations: { 'gitmada.io/sealed': salt } });
    return observeObject(object, builtinInterpreter).fingerprint;
  };
  expect(fingerprintWith('one')).not.toBe(fingerprintWith('two'));
});

test("a custom kind's status and health lose what may be a value or its hash, and keep the rest", async () => {
  const rig = onceRig();
  rig.cluster.apply('someone', widgetCrd('example.com'));
  rig.cluster.settle();
  const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w', ...metadata } };
  const sealed = await seal({ ...widget, spec: { url: `postgres://app:${SECRET}@db`, word: 'Swordfish' } }, [
    '/spec/url',
    '/spec/word',
  ]);
  await rig.sync([sealed]);
  const condition = { type: 'Ready', status: 'False', reason: 'Failed', message: `Login with ${SECRET} failed` };
  const status = { ready: 2, specHash: '5d41402abc4b', echo: 'Swordfish', conditions: [condition] };
  rig.cluster.patch('operator', keyOfManifest(widget), { status });
  await rig.once();
  expect(rig.reportOn(widget).message).toContain('withheld');
  expect(rig.reportOn(widget).status).toEqual({
    ready: 2,
    conditions: [{ type: 'Ready', status: 'False', reason: 'Failed' }],
  });
  expect(rig.output()).not.toContain(SECRET);
});

test.each([
  [`Cannot pull the image registry/${SECRET}`, true],
  [`The pods cannot be created: ${SECRET.slice(0, 7)}…`, true],
  [`The pods cannot be created: ${btoa(`x${SECRET}`)}`, true],
  ['Container app keeps crashing with exit code 1.', false],
  ['Cannot pull the image nginx:1.27', false],
])('whether the cause "%s" is withheld: %s', (message, isWithheld) => {
  const redactor = new Redactor(deployment('web', 1), [`image=nginx:1.27 password=${SECRET}`]);
  const report = { work: 'w', applied: true, health: 'Unhealthy', reason: 'PodsRefused', message };
  expect(redactor.report(report).message !== message).toBe(isWithheld);
});

test.each([
  [['--user=a', '--password=new'], ['--verbose', '--password=live', '--user=a'], '--password=live'],
  [['--password', 'new'], ['--verbose', '--password', 'live'], 'live'],
  [['--user=a', '--password=new'], ['--user=a', '--verbose'], undefined],
])('the live value of the second of %j in %j is %s', (wanted, live, value) => {
  expect(liveValuesAt(['/args/1'], { args: wanted }, { args: live })['/args/1']).toBe(value);
});
