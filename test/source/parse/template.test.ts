import { describe, expect, it } from 'vitest';
import { crd, errorsOf, keysOf, load, manifestOf, object } from '../fixtures.js';

describe('identity', () => {
  it.each([
    [object('apps/v1', 'Deployment'), 'apps/Deployment/default/a'],
    [object('v1', 'Namespace', { namespace: 'x' }), '/Namespace//a'],
    [
      object('rbac.authorization.k8s.io/v1', 'ClusterRole', { name: 'A:b' }),
      'rbac.authorization.k8s.io/ClusterRole//A:b',
    ],
    [object('example.com/v1', 'Widget'), 'example.com/Widget/default/a'],
    [object('example.com/v1', 'AccessList'), 'example.com/AccessList/default/a'],
    [object('example.com/v1', 'ClusterWidget'), 'example.com/ClusterWidget//a'],
    [object('example.com/v1', 'ClusterWidget', { namespace: 'x' }), 'example.com/ClusterWidget/x/a'],
    [object('cluster.x-k8s.io/v1beta1', 'Cluster'), 'cluster.x-k8s.io/Cluster/default/a'],
    [object('argoproj.io/v1alpha1', 'Rollout'), 'argoproj.io/Rollout/default/a'],
    [object('karpenter.sh/v1', 'NodePool'), 'karpenter.sh/NodePool//a'],
    [object('networking.k8s.io/v2', 'Novelty'), 'networking.k8s.io/Novelty/default/a'],
  ])('of %j is %s', async (manifest, key) => {
    expect(await keysOf({ 'a.yaml': manifest })).toEqual([key]);
  });

  it('takes the scope from a CRD in the source', async () => {
    const keys = await keysOf({
      'a.yaml': object('example.com/v1', 'Widget', { namespace: 'x' }),
      'b.yaml': object('example.com/v1', 'ClusterWidget'),
      'y.yaml': crd('Widget', 'Cluster'),
      'z.yaml': crd('ClusterWidget', 'Namespaced'),
    });
    expect(keys.slice(2)).toEqual(['example.com/ClusterWidget/default/a', 'example.com/Widget//a']);
  });

  const meta = (metadata) => object('v1', 'ConfigMap', metadata);

  it.each([
    [object('apps/v1', 'Deploymnet'), 'UnknownKind', '"Deployment"'],
    [object('v1', 'configmap'), 'UnknownKind', '"ConfigMap"'],
    [object('v1', 'Deployment'), 'UnknownApiVersion', '"apps"'],
    [object('networking.k8.io/v1', 'Ingress'), 'UnknownApiVersion', '"networking.k8s.io"'],
    [object('a.b/c/v1', 'Widget'), 'InvalidApiVersion', 'GROUP/VERSION'],
    [object('a.b/v1', 'Wid/get'), 'InvalidKind', 'one word'],
    [object('a.b/v1', 'Widget', { name: 'a/b' }), 'InvalidName', 'without "/"'],
    [object('a.b/v1', 'Widget', { name: '..' }), 'InvalidName', '".."'],
    [meta({ namespace: 'a/b' }), 'InvalidName', 'metadata.namespace'],
    [meta({ name: 123 }), 'WrongType', 'Quote it'],
    [meta({ name: undefined, generateName: 'a-' }), 'GenerateName', 'metadata.name'],
    [meta({ lables: {} }), 'UnknownField', '"labels"'],
    [meta({ labels: { gpu: true } }), 'WrongType', 'Quote it'],
    [meta({ labels: { 'a b': 'c' } }), 'InvalidLabel', 'key'],
    [meta({ labels: { a: 'b c' } }), 'InvalidLabel', '63'],
    [meta({ annotations: { port: 80 } }), 'WrongType', 'Quote it'],
    [meta({ annotations: { 'gitmada.io/cascade': 'orphan' } }), 'InvalidAnnotation', 'mean "Orphan"'],
    [meta({ annotations: { 'gitmada.io/cascde': 'Orphan' } }), 'InvalidAnnotation', '"gitmada.io/cascade"'],
    [meta({ annotations: { 'work.karmada.io/conflict-resolution': 'Abort' } }), 'InvalidAnnotation', 'mean "abort"'],
  ])('refuses %j', async (manifest, code, hint) => {
    expect(await errorsOf({ 'a.yaml': manifest })).toMatchObject([{ code, message: expect.stringContaining(hint) }]);
  });

  it('leaves out a Lease, with a warning', async () => {
    const { source, diagnostics } = await load({ 'a.yaml': object('coordination.k8s.io/v1', 'Lease') });
    expect(source!.templates.size).toBe(0);
    expect(diagnostics).toMatchObject([{ severity: 'warning', code: 'NeverPropagated' }]);
  });
});

describe('pruning', () => {
  const podLabels = { 'job-name': 'a', app: 'a' };

  it.each([
    ['v1', 'Service', { finalizers: ['x/y'] }, { spec: { clusterIP: '10.0.0.1', ports: null } }],
    ['batch/v1', 'Job', {}, { spec: { ttlSecondsAfterFinished: 5, template: { metadata: { labels: podLabels } } } }],
    ['v1', 'ServiceAccount', {}, { secrets: [{ name: 'a-token-mine' }] }],
    ['example.com/v1', 'Widget', { annotations: {} }, { spec: { size: 2n ** 60n, empty: {} } }],
  ])('leaves a hand-written %s %s as it is', async (apiVersion, kind, metadata, rest) => {
    const manifest = object(apiVersion, kind, { namespace: 'x', ...metadata }, rest);
    expect(await manifestOf(manifest)).toEqual(manifest);
  });

  it.each([
    [
      'Service',
      {},
      { spec: { clusterIP: '10.0.0.1', clusterIPs: [], type: 'NodePort' } },
      { spec: { type: 'NodePort' } },
    ],
    ['Service', {}, { spec: { clusterIP: 'None' } }, { spec: { clusterIP: 'None' } }],
    ['ServiceAccount', {}, { secrets: [{ name: 'a-token-x' }, { name: 'b' }] }, { secrets: [{ name: 'b' }] }],
    ['PersistentVolumeClaim', { 'volume.kubernetes.io/selected-node': 'n' }, { status: { phase: 'Bound' } }, {}],
    [
      'Secret',
      { 'kubernetes.io/service-account.uid': 'u' },
      { type: 'kubernetes.io/service-account-token', data: { token: 'eA==' } },
      { type: 'kubernetes.io/service-account-token' },
    ],
  ])('cleans an exported %s', async (kind, annotations, before, after) => {
    const metadata = {
      uid: 'u',
      finalizers: ['x/y'],
      ownerReferences: [{ uid: 'o' }],
      annotations: { ...annotations, 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
    };
    expect(await manifestOf(object('v1', kind, metadata, before))).toEqual(
      object('v1', kind, { namespace: 'default' }, after),
    );
  });
});

describe('Secrets', () => {
  const head = 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n';

  it('folds stringData into data, and warns', async () => {
    const text = `${head}data: {a: b2xk, b: a2VwdA==}\nstringData: {a: né}`;
    const { data, stringData } = await manifestOf(text);
    expect(data).toEqual({ a: 'bsOp', b: 'a2VwdA==' });
    expect(stringData).toBeUndefined();
    expect((await load({ 'a.yaml': text })).diagnostics).toMatchObject([{ severity: 'warning', code: 'PlainSecret' }]);
  });

  it.each([
    'stringData: {a: 8675309}',
    'stringData: {a:8675309}',
    'stringData: {a:8675309, a:8675309}',
    'stringData: x8675309',
    'data: {a: "!8675309"}',
    'stringData:\n  a: *8675309',
    'stringData:\n  a: @8675309',
    'stringData:\n  a: |8675309',
    'stringData:\n  a: "\\U8675309"',
    'stringData:\n  a: !!bool 8675309',
    'stringData:\n  a: !x!8675309',
    'stringData:\n  a: "x" 8675309',
    'stringData:\n  a: x: 8675309',
    '---\n8675309',
  ])('refuses %j without quoting it', async (body) => {
    const { source, diagnostics } = await load({ 'a.yaml': head + body });
    expect(source).toBeUndefined();
    expect(JSON.stringify(diagnostics)).not.toContain('8675309');
  });
});

it('takes a key without a value in stringData, with a warning', async () => {
  const text = 'apiVersion: v1\nkind: Secret\nmetadata: { name: a }\nstringData:\n  token:\n';
  expect((await load({ 'a.yaml': text })).diagnostics).toMatchObject([{ severity: 'warning', line: 5 }]);
  expect((await manifestOf(text)).data).toEqual({ token: null });
});

describe('a label or annotation without a value', () => {
  it('is read as kubectl reads it, with a warning', async () => {
    const metadata = { labels: { a: null, b: '1' }, annotations: { c: null } };
    const files = { 'a.yaml': object('v1', 'ConfigMap', metadata) };
    expect((await load(files)).diagnostics).toMatchObject([{ severity: 'warning' }, { severity: 'warning' }]);
    const { labels, annotations } = (await manifestOf(files['a.yaml'])).metadata;
    expect({ labels, annotations }).toEqual({ labels: { b: '1' }, annotations: { c: '' } });
  });

  it("is taken in a CronJob's Job template", async () => {
    const spec = { schedule: '0 0 * * *', jobTemplate: { metadata: { annotations: { a: null } } } };
    expect((await load({ 'a.yaml': { ...object('batch/v1', 'CronJob'), spec } })).diagnostics).toEqual([]);
  });

  it("is refused if it is one of gitmada's", async () => {
    const annotations = { 'gitmada.io/recreate': null };
    expect(await errorsOf({ 'a.yaml': object('v1', 'ConfigMap', { annotations }) })).toHaveLength(1);
  });
});
