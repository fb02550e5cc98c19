import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { dryRun } from '../../src/agent/dry-run/dry-run.js';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { connect } from '../../src/kube/client.js';
import { KubeError } from '../../src/kube/errors.js';
import { systemClock } from '../../src/runtime/clock.js';
import { configMapWebhook } from '../support/config-map-webhook.js';
import { until, useCluster, work } from './agent-rig.js';

const rig = useCluster();
const impatient = { settleTimeoutMs: 300 };
const RBAC = 'rbac.authorization.k8s.io';
const RECREATE = { annotations: { 'gitmada.io/recreate': 'true' } };
const CLUSTER_WIDE = { ...RECREATE, namespace: undefined };

const binding = (r, name, role, metadata = {}, subject = 'team') =>
  r.object(`${RBAC}/v1`, 'RoleBinding', name, {
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: subject }],
  });

function workload(r, kind, name, tier, { metadata = RECREATE as object, ...spec } = {} as any) {
  const labels = { app: name, tier };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app:1' }] } };
  return r.object('apps/v1', kind, name, { metadata, spec: { selector: { matchLabels: labels }, template, ...spec } });
}

const claimSpec = (storageClassName, storage = '1Gi') => ({
  storageClassName,
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage } },
});
const claim = (r, storageClass, metadata: object = RECREATE) =>
  r.object('v1', 'PersistentVolumeClaim', 'data', { metadata, spec: claimSpec(storageClass) });
const frozen = (r, name, value, metadata: object = RECREATE) => ({
  ...r.configMap(name, { value }, metadata),
  immutable: true,
});

const uidOf = async (r, manifest) => (await r.get(manifest.manifest ?? manifest))?.metadata.uid;
const uidsOf = (r, manifests) => Promise.all(manifests.map((each) => uidOf(r, each)));
const messageOn = async (r, manifest) => (await r.reportOn(manifest.manifest ?? manifest)).message;
const deletionsIn = (writes) => writes.filter(({ verb }) => verb === 'delete');

/** Publishes the same Works again, with the hub's approval to recreate the object of the last report. */
async function approve(r, items, uid?: string) {
  const { work } = await r.reportOn(items[0]);
  await r.publish(items, { settings: { recreate: [{ work, uid }] } });
}

describe('role bindings', () => {
  it('are replaced when roleRef changes, also on adoption, unless they are held, kept or opted out', async () => {
    const r = rig('bindings');
    const all = (role) => [
      binding(r, 'kept', role, { annotations: { 'helm.sh/resource-policy': 'keep' } }),
      work(binding(r, 'preserved', role), { preserveOnDeletion: true }),
      binding(r, 'off', role, { annotations: { 'gitmada.io/recreate': 'false' } }),
      binding(r, 'protected', role, { labels: { 'resourcetemplate.karmada.io/deletion-protected': 'Always' } }),
      binding(r, 'held', role),
      work(binding(r, 'suspended', role), { suspended: role === 'view' }),
    ];
    const team = (role) => binding(r, 'team', role);
    await r.sync([team('admin'), ...all('admin')]);
    await r.create(binding(r, 'adopted', 'admin'));
    await r.patch(binding(r, 'held', ''), { metadata: { annotations: { 'gitmada.io/hold': 'yes' } } });
    const [before, { metadata }] = [await uidsOf(r, all('admin')), await r.get(team(''))];

    await r.publish([
      team('view'),
      work(binding(r, 'adopted', 'view'), { conflictResolution: 'Overwrite' }),
      ...all('view'),
    ]);
    expect(await dryRun(r.options(), new AbortController().signal)).toContainEqual({
      key: keyOfManifest(team('view')),
      action: 'replace',
      details: ['roleRef is immutable, so the object would be deleted with cascade Background and created again.'],
    });
    const [writes, events] = [await r.recordWrites(), []];
    expect(await r.once({ onEvent: (event) => events.push(event) })).toHaveLength(4);

    for (const name of ['team', 'adopted']) expect((await r.get(binding(r, name, ''))).roleRef.name).toBe('view');
    expect(await uidsOf(r, all('view'))).toEqual(before);
    expect(await messageOn(r, all('view')[0])).toMatch(/old role is still granted.*marked helm.sh\/resource-policy/);
    const deletion = deletionsIn(await writes()).find(({ objectRef }) => objectRef.name === 'team');
    expect(deletion.requestObject).toMatchObject({
      propagationPolicy: 'Background',
      preconditions: { uid: metadata.uid, resourceVersion: expect.any(String) },
    });
    const reasons = events.filter(({ subject }) => subject?.name === 'team').map(({ reason }) => reason);
    expect(reasons).toEqual(['DeletedToRecreate', 'Recreated']);
  });

  it('stay if the agent may not create the new one, or would lose rights of its own', async () => {
    const r = rig('own-rights');
    const rules = [
      { apiGroups: ['', 'coordination.k8s.io', 'autoscaling', 'apiextensions.k8s.io'], resources: ['*'], verbs: ['*'] },
      { apiGroups: [RBAC], resources: ['*'], verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
    ];
    const role = (name, rules) =>
      r.object(`${RBAC}/v1`, 'ClusterRole', name, { metadata: { namespace: undefined }, rules });
    const own = (name) => ({
      ...binding(r, 'own-rights', name, { namespace: undefined }, 'agents'),
      kind: 'ClusterRoleBinding',
    });
    const reads = (resource) => role(`read-${resource}`, [{ apiGroups: [''], resources: [resource], verbs: ['get'] }]);
    await Promise.all([role('own-rights', rules), reads('pods'), reads('services')].map((each) => r.create(each)));
    const everyone = (name) => binding(r, 'everyone', name, {}, 'system:authenticated');
    await r.sync([own('own-rights'), binding(r, 'team', 'read-pods'), everyone('read-pods')]);

    const next = [own('read-pods'), binding(r, 'team', 'cluster-admin'), everyone('read-services')];
    const before = await uidsOf(r, next.slice(0, 2));
    await r.publish(next);
    const config = parse(readFileSync(r.member.agentKubeconfig, 'utf8'));
    Object.assign(config.users[0].user, { as: 'limited', 'as-groups': ['agents'] });
    writeFileSync(join(r.dir, 'kubeconfig'), JSON.stringify(config));
    const kube = connect({ kubeconfig: join(r.dir, 'kubeconfig'), clock: systemClock });
    onTestFinished(() => kube.close());
    await r.once({ kube });
    expect(await uidsOf(r, next.slice(0, 2))).toEqual(before);
    expect(await messageOn(r, next[0])).toContain('the agent needs it to run');
    expect(await messageOn(r, next[1])).toContain('attempting to grant RBAC permissions');

    // Once the agent's own binding stays, that gives it every right that it has through its group.
    await r.sync([own('own-rights'), binding(r, 'team', 'read-pods'), next[2]], {}, { kube });
    expect((await r.get(next[2])).roleRef.name).toBe('read-services');
  });

  it('are created after a finalizer has let go, by an agent that has restarted since the deletion', async () => {
    const r = rig('finalized');
    await r.sync([binding(r, 'team', 'admin')]);
    const next = binding(r, 'team', 'view');
    await r.patch(next, { metadata: { finalizers: ['example.com/audit'] } });
    await r.publish([next]);
    expect(await r.once(impatient)).toHaveLength(1);
    expect(await r.reportOn(next)).toMatchObject({
      reason: 'Recreating',
      message: expect.stringMatching(/example.com\/audit.*old role is still granted/),
    });
    await r.patch(next, { metadata: { finalizers: null } });
    expect(await r.once()).toEqual([]);
    expect((await r.get(next)).roleRef.name).toBe('view');
  });
});

describe('gitmada.io/recreate', () => {
  it('replaces each kind that the API server refuses in its own words', async () => {
    const r = rig('kinds');
    const object = (apiVersion, kind, rest, metadata: object = RECREATE) =>
      r.object(apiVersion, kind, r.ns, { metadata, ...rest });
    const crd = r.crd();
    const rule = { rule: 'self == oldSelf', message: 'Choose the size once' };
    const size = { type: 'integer', 'x-kubernetes-validations': [rule] };
    crd.spec.versions[0].schema.openAPIV3Schema.properties = { spec: { type: 'object', properties: { size } } };
    const all = (v: string) => [
      frozen(r, 'frozen', v),
      object('v1', 'Secret', { type: `example.com/${v}`, stringData: { a: v } }),
      object('v1', 'Service', {
        spec: { type: 'LoadBalancer', loadBalancerClass: `example.com/${v}`, ports: [{ port: 80, nodePort: 31999 }] },
      }),
      r.object('v1', 'Service', 'headless', {
        metadata: RECREATE,
        spec: { ports: [{ port: 80 }], ...(v === 'a' ? { clusterIP: 'None' } : { type: 'NodePort' }) },
      }),
      object('v1', 'Pod', { spec: { nodeSelector: { v }, containers: [{ name: 'app', image: 'app:1' }] } }),
      object('storage.k8s.io/v1', 'StorageClass', { provisioner: `example.com/${v}` }, CLUSTER_WIDE),
      object('scheduling.k8s.io/v1', 'PriorityClass', { value: v.charCodeAt(0) }, CLUSTER_WIDE),
      object('networking.k8s.io/v1', 'IngressClass', { spec: { controller: `example.com/${v}` } }, CLUSTER_WIDE),
      { ...r.widget('custom', RECREATE), spec: { size: v.charCodeAt(0) } },
    ];
    await r.create(r.namespace());
    await until(() => expect(r.list('serviceaccounts')).resolves.toHaveLength(1));
    await r.sync([crd, ...all('a')]);
    const before = await uidsOf(r, all('a'));
    await r.sync([crd, ...all('b')]);
    const after = await uidsOf(r, all('b'));
    expect(after.filter((uid) => !uid || before.includes(uid))).toEqual([]);
  });

  it('deletes nothing if anything else is wrong, or the new object could not be created', async () => {
    const r = rig('not-sole');
    const service = (name, clusterIP) =>
      r.object('v1', 'Service', name, { metadata: RECREATE, spec: { clusterIP, ports: [{ port: 80 }] } });
    const all = (tier, ip, replicas) => [
      workload(r, 'Deployment', 'invalid', tier, { replicas }),
      service('taken', ip),
      service('out-of-range', ip && '10.9.9.9'),
      workload(r, 'Deployment', 'unasked', tier, { replicas: 0, metadata: {} }),
      claim(r, tier, {}),
      workload(r, 'Deployment', 'agent', tier, {
        replicas: 0,
        metadata: { ...RECREATE, namespace: r.systemNamespace },
      }),
    ];
    await r.sync([...all('a', undefined, 0), service('other', undefined)]);
    const next = all('b', (await r.get(service('other', ''))).spec.clusterIP, -1);
    await r.publish([...next, service('other', undefined)]);
    const writes = await r.recordWrites();
    expect(await r.once()).toHaveLength(6);
    expect(deletionsIn(await writes())).toEqual([]);
    expect(await Promise.all(next.map((each) => messageOn(r, each)))).toEqual([
      expect.stringContaining('spec.replicas: Invalid value'),
      expect.stringContaining('Service not-sole/other has the cluster IP'),
      expect.stringContaining('not in the valid range'),
      expect.stringMatching(
        /spec.selector is immutable. Revert the change, or set the annotation gitmada.io\/recreate/,
      ),
      expect.stringMatching(/^(?!.*(delet|recreate)).*spec.storageClassName is immutable. Revert the change/is),
      expect.stringContaining('the agent needs it to run'),
    ]);
  });

  it('does not get around a policy that only says "immutable", and does not loop when admission changes the field', async () => {
    const r = rig('admission');
    await r.sync([frozen(r, 'mutated', 'a'), r.configMap('denied', { value: 'a' }, RECREATE)]);
    const admission = (plural, spec) =>
      r.member.request('POST', `/apis/admissionregistration.k8s.io/v1/${plural}`, { metadata: { name: r.ns }, spec });
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['configmaps'] };
    await admission('validatingadmissionpolicies', {
      matchConstraints: { resourceRules: [{ ...rule, resourceNames: ['denied'] }] },
      validations: [{ expression: 'false', message: 'Everything is immutable until Monday' }],
    });
    await admission('validatingadmissionpolicybindings', { policyName: r.ns, validationActions: ['Deny'] });
    const probe = () => r.member.request('PATCH', `${r.path(r.configMap('denied'))}?dryRun=All`, {});
    await until(async () => expect((await probe()).status).toBe(422));
    // Stands in for a webhook that changes a value at creation.
    const apply = (address, body, options) => {
      const isCreation = body.metadata.resourceVersion === '1';
      const mutated = address.name === 'mutated' && isCreation ? { ...body, data: { value: 'mutated' } } : body;
      return r.kube.apply(address, mutated, options);
    };
    const next = [frozen(r, 'mutated', 'b', { ...RECREATE, labels: { a: 'b' } }), r.configMap('denied', {}, RECREATE)];
    await r.publish(next);
    const writes = await r.recordWrites();
    await r.once({ kube: { ...r.kube, apply } });
    await r.patch(next[0], { metadata: { labels: { a: 'drift' } } });
    expect(await r.once({ kube: { ...r.kube, apply } })).toHaveLength(2);
    expect(deletionsIn(await writes()).map(({ objectRef }) => objectRef.name)).toEqual(['mutated']);
    expect(await messageOn(r, next[0])).toContain('already recreated from this manifest');
  });

  it('makes a Service stop being headless, which an update would skip without an error', async () => {
    const r = rig('headless');
    const service = (name, clusterIP, metadata) =>
      r.object('v1', 'Service', name, { metadata, spec: { clusterIP, ports: [{ port: 80 }] } });
    const annotated = (more) => ({ annotations: { ...RECREATE.annotations, ...more } });
    const all = (clusterIP) => [
      service('asked', clusterIP, RECREATE),
      service('unasked', clusterIP, {}),
      service('kept', clusterIP, annotated({ 'helm.sh/resource-policy': 'keep' })),
      service('ignored', clusterIP, annotated({ 'gitmada.io/ignore-fields': '/spec/clusterIP' })),
    ];
    await r.sync(all('None'));
    await r.publish(all(undefined));
    const changes = await dryRun(r.options(), new AbortController().signal);
    expect(changes.filter(({ action }) => action === 'replace')).toMatchObject([{ key: keyOfManifest(all('')[0]) }]);
    expect(await r.once()).toEqual([]);
    const addresses = await Promise.all(all('').map(async (each) => (await r.get(each)).spec.clusterIP));
    expect(addresses).toEqual([expect.stringMatching(/^\d/), 'None', 'None', 'None']);
  });

  it("follows a CRD's rules: one that fixes a value, however it is worded, and none that orders values", async () => {
    const r = rig('rules');
    const crd = r.crd();
    const guarded = (rule) => ({ type: 'integer', 'x-kubernetes-validations': [rule] });
    const properties = {
      computed: guarded({ rule: 'self == oldSelf', messageExpression: "'Stays at %d for good'.format([oldSelf])" }),
      version: guarded({ rule: 'self >= oldSelf', message: 'The version cannot be changed to an older one' }),
      root: { type: 'integer' },
    };
    Object.assign(crd.spec.versions[0].schema.openAPIV3Schema, {
      properties: { spec: { type: 'object', properties } },
      'x-kubernetes-validations': [{ rule: 'self.spec.root == oldSelf.spec.root', message: 'Choose it once' }],
    });
    const widget = (name, value, metadata: object = RECREATE) => ({
      ...r.widget(name, metadata),
      spec: { root: 0, [name]: value },
    });
    const all = (value) => Object.keys(properties).map((name) => widget(name, value));
    await r.sync([crd, ...all(2)]);
    await r.publish([crd, ...all(1)]);
    expect(await r.once()).toEqual([expect.stringContaining('cannot be changed to an older one')]);

    await r.publish([crd, widget('computed', 1), widget('root', 3, {}), widget('version', 2)]);
    expect(await r.once()).toEqual([expect.stringContaining('Widget rules/root: content is immutable')]);
    const get = (address, ...rest) =>
      address.type.kind === crd.kind && address.name === crd.metadata.name
        ? Promise.reject(new KubeError(403, 'Forbidden', 'May not read the CRD'))
        : r.kube.get(address, ...rest);
    expect(await r.once({ kube: { ...r.kube, get } })).toEqual([expect.stringContaining('Choose it once')]);
  });

  it('does not stop a webhook that would have to admit its own replacement', async () => {
    const r = rig('own-webhook');
    const metadata = { annotations: { ...RECREATE.annotations, 'gitmada.io/cascade': 'Orphan' } };
    const service = (clusterIP) =>
      r.object('v1', 'Service', 'hook', {
        metadata: RECREATE,
        spec: { clusterIP, selector: { app: 'hook' }, ports: [{ port: 443 }] },
      });
    const deployment = (name, tier, more = {}) => workload(r, 'Deployment', name, tier, { replicas: 0, ...more });
    await r.sync([service(undefined), deployment('hook', 'a'), deployment('other', 'a')]);
    const configuration = configMapWebhook(r.ns, { service: { namespace: r.ns, name: 'hook' } }, 1);
    Object.assign(configuration.webhooks[0].rules[0], { apiGroups: ['*'], resources: ['pods', 'endpointslices'] });
    await r.create(configuration);
    onTestFinished(() => r.delete(configuration));

    await r.publish([service('None'), deployment('hook', 'b'), deployment('other', 'b')]);
    const writes = await r.recordWrites();
    expect((await r.once()).sort()).toEqual([
      expect.stringMatching(/Deployment own-webhook\/hook.*webhook check.example.com.*gitmada.io\/cascade: Orphan/),
      expect.stringMatching(/Service own-webhook\/hook.*webhook check.example.com/),
    ]);
    expect(deletionsIn(await writes()).map(({ objectRef }) => objectRef.name)).toEqual(['other']);
    await r.sync([service(undefined), deployment('hook', 'b', { metadata }), deployment('other', 'b')]);
  });

  it('leaves no pod without an owner, and keeps a count that the manifest does not set', async () => {
    const r = rig('workloads');
    const metadata = { annotations: { ...RECREATE.annotations, 'gitmada.io/cascade': 'Orphan' } };
    const all = (tier) => [
      workload(r, 'Deployment', 'web', tier),
      workload(r, 'Deployment', 'rolled', tier, { metadata }),
      workload(r, 'DaemonSet', 'node', tier, { metadata }),
    ];
    await r.sync(all('old'));
    await r.patch(all('')[0], { spec: { replicas: 2 } });
    await until(async () => expect(new Set((await r.list('pods')).map((pod) => pod.metadata.labels.app)).size).toBe(3));
    const old = (await r.list('pods')).map((pod) => pod.metadata.uid);
    await r.sync(all('new'));
    await until(async () => {
      const pods = await r.list('pods');
      expect(pods.filter(({ metadata }) => old.includes(metadata.uid) || metadata.labels.tier !== 'new')).toEqual([]);
    });
    await r.sync([workload(r, 'Deployment', 'web', 'new', { minReadySeconds: 1 })]);
    expect((await r.get(all('')[0])).spec.replicas).toBe(2);
  });

  it("keeps a StatefulSet's pods and claims, and rolls them to a new selector and a new claim", async () => {
    const r = rig('stateful');
    const template = (name, size) => ({ metadata: { name }, spec: claimSpec('', size) });
    const db = (tier, ...volumeClaimTemplates) =>
      workload(r, 'StatefulSet', 'db', tier, {
        replicas: 2,
        podManagementPolicy: 'Parallel',
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
        volumeClaimTemplates,
      });
    const owned = (plural, manifest) =>
      until(async () => {
        const [items, uid] = [await r.list(plural), await uidOf(r, manifest)];
        expect(items.map(({ metadata }) => metadata.ownerReferences?.[0]?.uid)).toEqual(items.map(() => uid));
        expect(items.length).toBeGreaterThanOrEqual(2);
        return items.map(({ metadata }) => metadata.uid);
      });
    for (const [index, name] of ['data-db-0', 'data-db-1', 'logs-db-0', 'logs-db-1'].entries()) {
      const spec = {
        ...claimSpec(''),
        resources: undefined,
        capacity: { storage: '9Gi' },
        hostPath: { path: `/${name}` },
      };
      const metadata = { namespace: undefined };
      await r.create(r.object('v1', 'PersistentVolume', `stateful-${index}`, { metadata, spec }));
    }
    const first = db('old', template('data', '1Gi'));
    await r.sync([first]);
    const [set, pods, claims] = [
      await uidOf(r, first),
      await owned('pods', first),
      await owned('persistentvolumeclaims', first),
    ];

    await r.sync([db('old', template('data', '2Gi'))]);
    expect(await uidOf(r, first)).not.toBe(set);
    expect([await owned('pods', first), await owned('persistentvolumeclaims', first)]).toEqual([pods, claims]);

    await r.publish([db('new', template('data', '2Gi'), template('logs', '1Gi'))]);
    r.start();
    await until(async () => {
      const rolled = (await r.list('pods')).filter((pod) => JSON.stringify(pod.spec).includes('logs-db'));
      expect(rolled.map(({ metadata }) => metadata.labels.tier)).toEqual(['new', 'new']);
    });
    expect(await owned('persistentvolumeclaims', first)).toEqual(expect.arrayContaining(claims));
  });

  it('deletes the pods of a StatefulSet that is removed before its replacement could be created', async () => {
    const r = rig('abandoned');
    await r.sync([workload(r, 'StatefulSet', 'db', 'old')]);
    await until(() => expect(r.list('pods')).resolves.toHaveLength(1));
    await r.publish([workload(r, 'StatefulSet', 'db', 'old', { serviceName: 'other' })]);
    const apply = (address, body, options) => {
      if (body.metadata.resourceVersion === '1') throw new KubeError(503, 'ServiceUnavailable', 'Not now');
      return r.kube.apply(address, body, options);
    };
    expect(await r.once({ kube: { ...r.kube, apply } })).toEqual([expect.stringContaining('Not now')]);
    await r.sync([]);
    await until(() => expect(r.list('pods')).resolves.toEqual([]));
  });
});

describe('an object that holds data', () => {
  it('is recreated only by an approval of this Work and this object', async () => {
    const r = rig('approved');
    await r.sync([claim(r, 'a')]);
    const uid = await uidOf(r, claim(r, 'a'));
    await r.sync([claim(r, 'b')]);
    expect(await r.reportOn(claim(r, 'b'))).toMatchObject({ reason: 'NeedsApproval', immutableUid: uid });

    await approve(r, [claim(r, 'c')]);
    await r.once();
    await approve(r, [claim(r, 'c')], 'another-uid');
    await r.once();
    expect(await uidOf(r, claim(r, 'c'))).toBe(uid);

    await approve(r, [claim(r, 'c')]);
    expect(await r.once()).toEqual([]);
    expect((await r.get(claim(r, 'c'))).spec.storageClassName).toBe('c');

    // The approval is still in the work commit when someone puts another claim in its place.
    const { labels } = (await r.get(claim(r, 'c'))).metadata;
    await r.delete(claim(r, 'c'));
    await until(() => expect(r.get(claim(r, 'c'))).resolves.toBeUndefined());
    const theirs = await r.create(claim(r, 'theirs', { labels }));
    await r.once();
    expect(await r.reportOn(claim(r, 'c'))).toMatchObject({
      reason: 'NeedsApproval',
      immutableUid: theirs.metadata.uid,
    });
  });

  it('stays, even with an approval, while a pod uses the claim or the CRD has a kept object', async () => {
    const r = rig('in-use');
    const crd = (scope) => ({ ...r.crd(scope), metadata: { ...r.crd().metadata, ...RECREATE } });
    await r.sync([crd('Namespaced'), claim(r, 'a')]);
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
    const spec = { nodeName: 'elsewhere', volumes, containers: [{ name: 'app', image: 'app:1' }] };
    await until(() => r.create(r.object('v1', 'Pod', 'user', { spec })));
    const kept = r.widget('kept', { annotations: { 'helm.sh/resource-policy': 'keep' } });
    await until(() => r.create(kept));

    const next = [crd('Cluster'), claim(r, 'b')];
    await r.publish(next);
    await r.once();
    const reports = await Promise.all(next.map((each) => r.reportOn(each)));
    await r.publish(next, { settings: { recreate: reports.map(({ work }) => ({ work })) } });
    expect(await r.once()).toEqual([
      expect.stringContaining('Widget in-use/kept is marked'),
      expect.stringContaining('while a pod uses it'),
    ]);
    await r.delete(kept);
    await r.once();
    expect((await r.get(next[0])).spec.scope).toBe('Cluster');
  });

  it('includes a built-in object that owns a claim, and values that a Lua rule retains', async () => {
    const r = rig('owners');
    const script = 'function Retain(desired, observed) desired.data = observed.data return desired end';
    const settings = { rules: [{ apiVersion: 'v1', kind: 'Secret', operation: 'retention', script }] };
    const all = (v) => [
      workload(r, 'Deployment', 'operator', v, { replicas: 0 }),
      r.object('v1', 'Secret', 'db', { metadata: RECREATE, type: `example.com/${v}`, stringData: { key: 'changeme' } }),
    ];
    await r.sync(all('a'), { settings });
    const [operator, secret] = all('b');
    const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'operator', uid: await uidOf(r, operator) };
    await r.create(claim(r, 'a', { ownerReferences: [owner] }));
    await r.patch(secret, { stringData: { key: 'generated' } });
    await r.sync(all('b'), { settings });
    expect(await Promise.all(all('b').map((each) => messageOn(r, each)))).toEqual([
      expect.stringContaining('needs approval, because PersistentVolumeClaim owners/data would be deleted'),
      expect.stringContaining('needs approval, because the values of key were set in the cluster'),
    ]);
  });

  it('includes a Secret with generated keys, and a custom resource with a finalizer or claims', async () => {
    const r = rig('holders');
    const crd = r.crd();
    const size = { type: 'integer', 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] };
    crd.spec.versions[0].schema.openAPIV3Schema.properties = { spec: { type: 'object', properties: { size } } };
    const all = (size) => [
      r.object('v1', 'Secret', 'db', { metadata: RECREATE, type: `example.com/${size}`, stringData: { user: 'app' } }),
      ...['finalized', 'owner'].map((name) => ({ ...r.widget(name, RECREATE), spec: { size } })),
    ];
    await r.sync([crd, ...all(1)]);
    const [secret, finalized, owner] = all(2);
    await r.patch(secret, { stringData: { password: 'generated' } });
    await r.patch(finalized, { metadata: { finalizers: ['example.com/database'] } });
    const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
      ownerReferences: [{ apiVersion, kind, name, uid }],
    });
    const between = await r.create(r.configMap('between', {}, ownedBy(await r.get(owner))));
    await r.create(claim(r, 'a', ownedBy(between)));

    await r.sync([crd, ...all(2)]);
    expect(await Promise.all(all(2).map((each) => messageOn(r, each)))).toEqual([
      expect.stringContaining('needs approval, because the values of password were set in the cluster'),
      expect.stringContaining('needs approval, because its finalizer example.com/database'),
      expect.stringContaining('needs approval, because PersistentVolumeClaim holders/data would be deleted'),
    ]);
    await r.patch(finalized, { metadata: { finalizers: null } });
  });
});
