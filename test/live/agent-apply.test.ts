import { describe, expect, it, vi } from 'vitest';
import { dryRun, formatChanges } from '../../src/agent/dry-run/dry-run.js';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { agentCommand } from '../../src/cli/commands/agent.js';
import { CONFIG_MAPS } from '../../src/kube/builtin-types.js';
import { systemClock } from '../../src/runtime/clock.js';
import { Trigger } from '../../src/runtime/trigger.js';
import { heartbeatRef, statusRef } from '../../src/state/refs.js';
import { CLUSTER, FLEET_LABEL, until, useCluster, work } from './agent-rig.js';

const rig = useCluster();
const hold = (value: string | null) => ({ metadata: { annotations: { 'gitmada.io/hold': value } } });
const impatient = { settleTimeoutMs: 500 };

describe('applying', () => {
  it('applies, reports, and is then quiet across runs', async () => {
    const r = rig('basic');
    const text = 'a\u0085b\u007f\u2028 😀';
    const role = r.object('rbac.authorization.k8s.io/v1', 'Role', 'a:b c?d#é', { rules: [] });
    const web = r.deployment('web', { replicas: 2 }, { annotations: {} });
    await r.sync([r.configMap('one', { text }), role, web]);

    const stored = await r.get(r.configMap('one'));
    expect(stored.data).toEqual({ text });
    expect(stored.metadata.labels).toEqual({ [FLEET_LABEL]: 'basic' });
    expect(stored.metadata.annotations).toBeUndefined();
    expect(await r.get(role)).toBeDefined();
    expect(await r.tip(heartbeatRef(CLUSTER))).toBeDefined();

    await until(async () => expect((await r.get(web)).status.availableReplicas).toBe(2));
    await r.patch(web, { metadata: { labels: { team: 'x' } }, spec: { minReadySeconds: 0 } });
    const writes = await r.recordWrites();
    expect(await r.once()).toEqual([]);
    expect(await r.reportOn(web)).toMatchObject({ applied: true, health: 'Healthy', status: { readyReplicas: 2 } });
    const { status } = await r.report();
    expect(status.kubernetesVersion).toMatch(/^v1\./);
    expect(status.apiEnablements).toContainEqual({
      groupVersion: 'apps/v1',
      resources: expect.arrayContaining([{ name: 'deployments', kind: 'Deployment' }]),
    });

    const tip = await r.tip(statusRef(CLUSTER));
    expect(await r.once()).toEqual([]);
    expect(await r.tip(statusRef(CLUSTER))).toBe(tip);
    expect(await writes()).toEqual([]);
  });

  it('creates a missing namespace without owning it, and takes a later Work for it', async () => {
    const r = rig('implicit');
    await r.sync([r.configMap('one')]);
    await r.sync([]);
    const { metadata } = await r.get(r.namespace());
    expect([metadata.labels[FLEET_LABEL], metadata.deletionTimestamp]).toEqual([undefined, undefined]);
    expect(await r.inventory()).toEqual([]);
    await r.sync([r.namespace()]);
    expect((await r.get(r.namespace())).metadata.labels[FLEET_LABEL]).toBe('implicit');
  });

  it('fails a bad object alone, and never fixes an immutable field by deleting', async () => {
    const r = rig('invalid');
    await r.sync([r.deployment('web')]);
    const { uid } = (await r.get(r.deployment('web'))).metadata;
    const changed = r.deployment('web');
    changed.spec.selector = { matchLabels: (changed.spec.template.metadata.labels = { app: 'other' }) };
    await r.publish([changed, r.configMap('good'), r.widget('unknown'), r.configMap('bad', { 'a b': '1' })]);
    expect(await r.once()).toHaveLength(3);

    expect(await r.reportOn(changed)).toMatchObject({
      applied: false,
      health: 'Unknown',
      message: expect.stringContaining('immutable'),
    });
    expect(await r.reportOn(r.widget('unknown'))).toMatchObject({ reason: 'UnknownKind' });
    expect(await r.reportOn(r.configMap('good'))).toMatchObject({ applied: true });
    expect((await r.get(changed)).metadata.uid).toBe(uid);
    await r.sync([]);
    expect(await r.inventory()).toEqual([]);
  });

  it('removes a key that left stringData, and keeps Secret values out of errors', async () => {
    const r = rig('secrets');
    const secret = (rest: object, name = 'db') => r.object('v1', 'Secret', name, rest);
    await r.sync([secret({ stringData: { a: 'one', b: 'two' } })]);
    await r.sync([secret({ stringData: { a: 'one' } })]);
    expect((await r.get(secret({}))).data).toEqual({ a: btoa('one') });

    await r.publish([secret({ stringData: { pin: 987654321 } }), secret({ data: { pin: 987654321 } }, 'other')]);
    const failures = await r.once();
    expect(failures).toHaveLength(2);
    expect(JSON.stringify([failures, r.logs, [...(await r.report()).works]])).not.toContain('987654321');
  });

  it('reports a conflict, never deletes what it did not take, and adopts on request', async () => {
    const r = rig('conflict');
    await r.create(r.namespace());
    const theirs = r.configMap('shared', { a: 'theirs', old: 'x' }, { finalizers: ['example.com/keep'] });
    await r.member.kubectl(['apply', '-f', '-'], JSON.stringify(theirs));
    await r.patch(theirs, { data: { injected: 'y' } });
    await r.create(r.configMap('bare', { old: 'x' }));
    await r.patch(r.configMap('bare'), { metadata: { managedFields: [{}] } });

    await r.publish([r.configMap('shared')]);
    expect(await r.once()).toEqual([expect.stringContaining('already exists')]);
    expect(await r.reportOn(theirs)).toMatchObject({ applied: false, reason: 'Conflict' });
    await r.sync([]);
    expect((await r.get(theirs)).data.a).toBe('theirs');

    await r.sync(['shared', 'bare'].map((name) => work(r.configMap(name), { conflictResolution: 'Overwrite' })));
    const { data, metadata } = await r.get(theirs);
    expect(data).toEqual({ a: '1', injected: 'y' });
    expect([metadata.annotations, metadata.finalizers]).toEqual([undefined, ['example.com/keep']]);
    expect((await r.get(r.configMap('bare'))).data).toEqual({ a: '1' });
  });

  it('records its intent first, and does not take an object that appears just before the create', async () => {
    const r = rig('race');
    const apply = vi.fn(r.kube.apply).mockImplementationOnce(async (...args) => {
      expect(await r.inventory()).toEqual(['/ConfigMap/race/one']);
      await r.create(r.configMap('one', { a: 'theirs' }));
      return r.kube.apply(...args);
    });
    await r.publish([r.configMap('one')]);
    expect(await r.once({ kube: { ...r.kube, apply } })).toEqual([expect.stringContaining('already exists')]);
    await r.sync([]);
    expect((await r.get(r.configMap('one'))).data).toEqual({ a: 'theirs' });
  });

  it('creates nothing that it could not record, and says so', async () => {
    const r = rig('unrecorded');
    const create: typeof r.kube.create = (...args) =>
      args[0].name.includes('inventory') ? Promise.reject(new Error('Over quota')) : r.kube.create(...args);
    await r.publish([r.configMap('one')]);
    expect(await r.once({ kube: { ...r.kube, create } })).toContain('Cannot store the inventory: Over quota');
    expect(await r.get(r.configMap('one'))).toBeUndefined();
    expect(await r.reportOn(r.configMap('one'))).toMatchObject({
      applied: false,
      message: expect.stringMatching(/: Over quota$/),
    });
  });

  it('applies a CRD with its objects, through a wrong scope and a change of version', async () => {
    const r = rig('kinds');
    const crd = r.crd('Cluster', ['v1', 'v2']);
    const live = r.widget('w', { namespace: undefined });
    await r.sync([r.widget('w'), crd]);
    expect(await r.reportOn(r.widget('w'))).toMatchObject({ applied: true });
    const { uid } = (await r.get(live)).metadata;

    await r.sync([r.widget('w', { namespace: undefined }, 'v2'), crd]);
    expect((await r.get(live)).metadata.uid).toBe(uid);
    expect(await r.inventory()).toEqual([keyOfManifest(crd), keyOfManifest(live)]);

    await r.publish([live, r.widget('w'), crd]);
    expect(await r.once()).toEqual([expect.stringContaining('same object')]);
  });

  it('waits for the status of a custom kind only if its CRD provides for one', async () => {
    const r = rig('status');
    const widget = r.widget('w');
    const crd = (version: object) => {
      const plain = r.crd();
      Object.assign(plain.spec.versions[0], version);
      return plain;
    };
    const judged = (health: string, reason: string | undefined) =>
      until(async () => {
        const report = await r.reportOn(widget);
        expect([report?.applied, report?.health, report?.reason]).toEqual([true, health, reason]);
      });
    await r.sync([crd({}), widget]);
    await judged('Healthy', 'NoStatus');

    const subresources = { status: {} };
    const properties = {
      spec: { type: 'object', properties: { size: { type: 'integer' } } },
      status: { type: 'object' },
    };
    await r.sync([crd({ subresources, schema: { openAPIV3Schema: { type: 'object', properties } } }), widget]);
    await until(async () => {
      const { types } = await r.kube.discover();
      expect(types.find(({ apiVersion }) => apiVersion === widget.apiVersion)?.hasStatus).toBe(true);
    });
    expect(await r.once()).toEqual([]);
    await judged('Healthy', 'NoStatus');

    await r.sync([crd({ subresources }), widget]);
    r.start();
    await judged('Unknown', 'AwaitingStatus');
    await r.patch(widget, { status: { phase: 'Failed', message: 'no such size' } }, '/status');
    await judged('Unhealthy', 'Degraded');
    expect((await r.reportOn(widget))?.message).toBe('status.phase is Failed: no such size');
    await r.patch(widget, { status: { phase: 'Ready', message: null } }, '/status');
    await judged('Healthy', undefined);
    await r.publish([crd({ subresources }), { ...widget, spec: { size: 2 } }]);
    await judged('Unknown', 'UnchangedStatus');
  });

  it('keeps an object whose Work moves to another API group that serves it too', async () => {
    const r = rig('groups');
    const about = { kind: 'Pod', name: 'x', namespace: r.ns };
    const shared = {
      eventTime: '2030-01-01T00:00:00.000000Z',
      action: 'A',
      reason: 'R',
      type: 'Normal',
      reportingInstance: 'i',
    };
    const core = r.object('v1', 'Event', 'e', { ...shared, involvedObject: about, reportingComponent: 'c' });
    await r.sync([core]);
    const { uid } = (await r.get(core)).metadata;
    await r.sync([
      r.object('events.k8s.io/v1', 'Event', 'e', { ...shared, regarding: about, reportingController: 'c' }),
    ]);
    expect((await r.get(core)).metadata.uid).toBe(uid);
    expect(await r.inventory()).toEqual(['events.k8s.io/Event/groups/e']);
  });

  it('leaves replicas to an autoscaler, and hands the live count over', async () => {
    const r = rig('scaling');
    const hpa = (name: string) =>
      r.object('autoscaling/v2', 'HorizontalPodAutoscaler', name, {
        spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name } },
      });
    const retain = { labels: { 'resourcetemplate.karmada.io/retain-replicas': 'true' } };
    const all = (image: string, handed: object) => [
      r.deployment('handed', handed, {}, image),
      r.deployment('foreign', { replicas: 1 }, {}, image),
      r.deployment('retained', { replicas: 1 }, retain, image),
      r.deployment('plain', { replicas: 1 }, {}, image),
    ];
    const counts = () => Promise.all(all('', {}).map(async (manifest) => (await r.get(manifest)).spec.replicas));
    await r.sync(all('app:1', { replicas: 3 }));
    await r.create(hpa('foreign'));
    for (const name of ['foreign', 'retained', 'plain'])
      await r.patch(r.deployment(name), { spec: { replicas: 2 } }, '/scale');
    expect(await r.once()).toEqual([]);
    expect(await counts()).toEqual([3, 2, 2, 1]);

    await r.sync([...all('app:2', {}), hpa('handed')]);
    expect(await counts()).toEqual([3, 2, 2, 1]);
    expect((await r.get(r.deployment('foreign'))).spec.template.spec.containers[0].image).toBe('app:2');

    await r.delete(hpa('foreign'));
    expect(await r.once()).toEqual([]);
    expect(await counts()).toEqual([3, 1, 2, 1]);
  });

  it('neither applies nor repairs a suspended Work', async () => {
    const r = rig('suspended');
    const suspended = (manifest: object) => work(manifest, { suspended: true });
    await r.sync([r.configMap('same'), r.configMap('drifted')]);
    await r.patch(r.configMap('drifted'), { data: { a: 'edited' } });
    const writes = await r.recordWrites();
    await r.sync(['same', 'drifted', 'new'].map((name) => suspended(r.configMap(name))));
    expect((await writes()).map(({ objectRef }) => objectRef?.name)).toEqual(['gitmada-accepted']);
    expect(await r.reportOn(r.configMap('same'))).toMatchObject({ applied: true });
    expect(await r.reportOn(r.configMap('drifted'))).toMatchObject({ applied: false, reason: 'Suspended' });
  });

  it('stores a large batch in a few writes', async () => {
    const r = rig('large');
    const writes = await r.recordWrites();
    await r.sync(Array.from({ length: 600 }, (_, index) => r.configMap(`c${index}`)));
    const inventoryWrites = (await writes()).filter(({ objectRef }) =>
      objectRef?.name?.startsWith('gitmada-inventory'),
    );
    expect(inventoryWrites).toHaveLength(4);
    expect(await r.inventory()).toHaveLength(600);
    const again = await r.recordWrites();
    expect(await r.once()).toEqual([]);
    expect(await again()).toEqual([]);
  });

  it.each(['answers', 'fails'])('among many new objects leaves alone one that exists, if the list %s', async (how) => {
    const r = rig(`many-${how}`);
    await r.create(r.namespace());
    await r.create(r.configMap('c3', { a: 'theirs' }));
    const get = vi.fn(r.kube.get);
    const list = (query, signal) => {
      if (how === 'fails' && query.metadataOnly) throw new Error('Forbidden');
      return r.kube.list(query, signal);
    };
    await r.publish(Array.from({ length: 10 }, (_, index) => r.configMap(`c${index}`)));
    expect(await r.once({ kube: { ...r.kube, get, list } })).toEqual([expect.stringContaining('already exists')]);
    expect((await r.get(r.configMap('c3'))).data).toEqual({ a: 'theirs' });
    expect(await r.inventory()).toHaveLength(9);
    const firstRead = get.mock.calls.map(([{ name }]) => name).find((name) => /^c\d$/.test(name));
    expect(firstRead).toBe(how === 'fails' ? 'c0' : 'c3');
  });

  it('polls when its trigger fires, and asks for the kinds again only if a commit does more than edit', async () => {
    const r = rig('trigger');
    const [pollTrigger, discover] = [new Trigger(systemClock), vi.fn(r.kube.discover)];
    const deliver = async (manifests) => {
      await r.publish(manifests);
      pollTrigger.fire(0);
      await until(async () => expect(await r.get(manifests[0])).toMatchObject(manifests[0]));
      return discover.mock.calls.length;
    };
    await r.publish([r.configMap('one')]);
    r.start({ pollTrigger, intervalMs: 3_600_000, kube: { ...r.kube, discover } });
    await r.reported();
    const before = discover.mock.calls.length;
    expect(await deliver([r.configMap('one', { a: '2' })])).toBe(before);
    expect(await deliver([r.configMap('two')])).toBe(before + 1);
  });
});

describe('deleting', () => {
  it('names a cascade and a UID in each DELETE, and skips objects that are no longer ours', async () => {
    const r = rig('prune');
    const cascade = (value: string) => ({ annotations: { 'gitmada.io/cascade': value } });
    const maps = ['gone', 'unlabelled', 'copied'].map((name) => r.configMap(name));
    await r.sync([
      ...maps,
      r.configMap('foreground', {}, cascade('Foreground')),
      r.configMap('typo', {}, cascade('Orphaned')),
      work(r.configMap('preserved'), { preserveOnDeletion: true }),
      r.namespace(),
    ]);
    await r.patch(maps[1], { metadata: { labels: null } });
    await r.delete(maps[2]);
    await r.create(r.configMap('copied', {}, { labels: { [FLEET_LABEL]: 'prune' } }));

    const writes = await r.recordWrites();
    await r.publish([]);
    expect(await r.once()).toEqual([expect.stringContaining('gitmada.io/cascade')]);
    const deletes = (await writes()).filter(({ verb }) => verb === 'delete');
    const uid = expect.stringMatching(/-/);
    expect(Object.fromEntries(deletes.map((event) => [event.objectRef?.name, event.requestObject]))).toEqual({
      gone: expect.objectContaining({
        propagationPolicy: 'Background',
        preconditions: expect.objectContaining({ uid }),
      }),
      foreground: expect.objectContaining({ propagationPolicy: 'Foreground' }),
    });
    expect((await r.get(r.configMap('preserved'))).metadata.labels).toBeUndefined();
    expect((await r.get(r.namespace())).metadata.labels[FLEET_LABEL]).toBeUndefined();
    expect(await r.inventory()).toEqual(['/ConfigMap/prune/typo']);
  });

  it("honours other tools' marks that are only on the live object", async () => {
    const r = rig('marks');
    const SYNC = 'argocd.argoproj.io/sync-options';
    const marks = {
      labels: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' },
      annotations: { [SYNC]: 'Prune=false' },
    };
    const confirm = { annotations: { [SYNC]: 'Prune=confirm' } };
    const [annotated, adopted, unconfirmed] = ['annotated', 'adopted', 'unconfirmed'].map((name) => r.configMap(name));
    const [approved, widget] = [r.configMap('approved', {}, confirm), r.widget('w')];
    await r.sync([r.namespace()]);
    const address = { type: CONFIG_MAPS, namespace: r.ns, name: 'adopted' };
    await r.kube.apply(address, r.configMap('adopted', { old: 'x' }, marks), { fieldManager: 'kustomize-controller' });

    const containers = [r.namespace(), r.crd()];
    await r.sync([
      ...containers,
      annotated,
      work(adopted, { conflictResolution: 'Overwrite' }),
      unconfirmed,
      approved,
      widget,
    ]);
    expect(await r.get(adopted)).toMatchObject({ metadata: marks });
    expect((await r.get(adopted)).data?.old).toBeUndefined();
    for (const each of [annotated, widget]) await r.patch(each, { metadata: { annotations: marks.annotations } });
    await r.patch(unconfirmed, { metadata: confirm });

    await r.sync(containers, {}, impatient);
    expect((await r.report()).deletions).toMatchObject([{ key: '/ConfigMap/marks/unconfirmed', reason: 'Held' }]);
    await r.patch(unconfirmed, { metadata: { annotations: null } });
    await r.sync(containers);
    // The orphaned objects are no longer in the inventory at this point.
    await r.sync([]);
    expect([await r.get(approved), await r.get(unconfirmed), await r.inventory()]).toEqual([undefined, undefined, []]);
    for (const each of [annotated, adopted, widget, ...containers]) {
      const { labels, deletionTimestamp } = (await r.get(each)).metadata;
      expect([labels?.[FLEET_LABEL], deletionTimestamp]).toEqual([undefined, undefined]);
    }
  });

  it.each([
    ['keep', { settings: { keepWorkloads: true } }],
    ['rejoin', { stamp: { membershipId: 'second' } }],
    ['adopt', { stamp: { fleetId: 'next', sequence: 0 } }],
  ])('orphans what is not listed on %s', async (name, commit) => {
    const r = rig(name);
    await r.sync([r.configMap('old'), r.configMap('both')]);
    await r.sync([r.configMap('both')], commit, { adoptFleet: 'next' });
    expect((await r.get(r.configMap('old'))).metadata.labels).toBeUndefined();
    expect((await r.get(r.configMap('both'))).metadata.labels[FLEET_LABEL]).toBe(name === 'adopt' ? 'next' : name);
    expect(await r.inventory()).toEqual([`/ConfigMap/${name}/both`]);
  });

  it('keeps a Namespace, a CRD and an operator for as long as they are needed', async () => {
    const r = rig('order');
    const [widget, operator, other] = [r.widget('w'), r.deployment('operator', { replicas: 0 }), r.configMap('other')];
    const reasons = async () => Object.fromEntries((await r.report()).deletions.map((d) => [d.key.split('/')[1], d]));
    await r.sync([r.namespace(), r.crd(), widget, operator, other]);
    await r.sync([widget, operator, other]);
    const waiting = expect.objectContaining({ reason: 'Waiting' });
    expect(await reasons()).toEqual({ Namespace: waiting, CustomResourceDefinition: waiting });

    await r.patch(widget, { metadata: { finalizers: ['example.com/cleanup'] } });
    await r.sync([], {}, impatient);
    expect(await reasons()).toEqual({
      Namespace: waiting,
      CustomResourceDefinition: waiting,
      Deployment: waiting,
      Widget: expect.objectContaining({
        reason: 'Terminating',
        finalizers: ['example.com/cleanup'],
        since: expect.any(String),
      }),
    });
    expect(await r.get(other)).toBeUndefined();

    await r.patch(widget, { metadata: { finalizers: null } });
    r.start();
    await until(async () => expect(await r.inventory()).toEqual([]));
    expect([await r.get(r.crd()), await r.get(r.namespace())]).toEqual([undefined, undefined]);
  });

  it('does not take a deletion for done when a stale list no longer shows the object', async () => {
    const r = rig('stale');
    const map = r.configMap('lingering', { a: '1' }, { finalizers: ['example.com/keep'] });
    await r.sync([map]);
    async function* list(...args: Parameters<typeof r.kube.list>) {
      for await (const page of r.kube.list(...args)) {
        yield { ...page, items: page.items.filter(({ metadata }) => metadata.name !== 'lingering') };
      }
    }
    await r.sync([], {}, { ...impatient, kube: { ...r.kube, list } });
    expect((await r.report()).deletions).toMatchObject([{ reason: 'Terminating', finalizers: ['example.com/keep'] }]);
    expect(await r.inventory()).toEqual(['/ConfigMap/stale/lingering']);
  });

  it('never deletes the agent', async () => {
    const r = rig('self');
    const rbac = 'rbac.authorization.k8s.io';
    const role = (name: string) => ({ apiVersion: `${rbac}/v1`, kind: 'ClusterRole', metadata: { name }, rules: [] });
    const own = [
      r.namespace(r.systemNamespace),
      r.deployment('agent', { replicas: 0 }, { namespace: r.systemNamespace }),
      r.object('v1', 'ServiceAccount', 'agent', { metadata: { namespace: r.systemNamespace } }),
      role('self-agent'),
      {
        apiVersion: `${rbac}/v1`,
        kind: 'ClusterRoleBinding',
        metadata: { name: 'self-agent' },
        roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'self-agent' },
        subjects: [{ kind: 'ServiceAccount', name: 'agent', namespace: r.systemNamespace }],
      },
    ];
    await r.sync([...own, role('self-other')]);
    const writes = await r.recordWrites();
    await r.sync([]);
    expect((await writes()).filter(({ verb }) => verb === 'delete').map((e) => e.objectRef?.name)).toEqual([
      'self-other',
    ]);
    expect(await r.inventory()).toEqual([]);
  });

  it("reports a CronJob's Job whose deletion hangs, also once the CronJob is gone", async () => {
    const r = rig('cron');
    const cron = r.object('batch/v1', 'CronJob', 'nightly', {
      spec: { schedule: '0 0 1 1 *', suspend: true, jobTemplate: { spec: r.job('').spec } },
    });
    await r.sync([cron]);
    const owner = { apiVersion: 'batch/v1', kind: 'CronJob', name: 'nightly', uid: (await r.get(cron)).metadata.uid };
    const job = r.job('nightly-1', { suspend: true }, { ownerReferences: [owner], finalizers: ['example.com/audit'] });
    await r.create(job);
    await r.delete(job);
    const hanging = expect.objectContaining({ key: keyOfManifest(job), finalizers: ['example.com/audit'] });
    expect(await r.once(impatient)).toEqual([]);
    expect((await r.report()).deletions).toEqual([hanging]);
    await r.sync([], {}, impatient);
    expect((await r.report()).deletions).toContainEqual(hanging);
  });

  it('leaves a held object, and all in a held namespace, alone', async () => {
    const r = rig('held');
    const [one, two] = [r.configMap('one'), r.configMap('two')];
    await r.sync([one, two]);
    await r.patch(one, hold('incident'));
    await r.sync([r.configMap('one', { a: '2' }), two]);
    expect(await r.reportOn(one)).toMatchObject({ applied: false, reason: 'Held' });
    await r.patch(r.namespace(), hold('true'));
    await r.sync([r.configMap('three')]);
    expect((await r.report()).deletions.map(({ reason }) => reason)).toEqual(['Held', 'Held']);
    expect([(await r.get(one)).data, await r.get(r.configMap('three'))]).toEqual([{ a: '1' }, undefined]);

    r.start();
    await r.patch(r.namespace(), hold(null));
    await until(async () => expect(await r.inventory()).toEqual(['/ConfigMap/held/one', '/ConfigMap/held/three']));
  });
});

describe('the command', () => {
  it('shows the live diff and writes nothing', async () => {
    const r = rig('dry');
    const secret = (password: string) => r.object('v1', 'Secret', 'db', { stringData: { password } });
    await r.sync([r.deployment('web'), r.configMap('same'), r.configMap('old'), secret('hunter2')]);
    await r.create(r.configMap('theirs'));
    await r.create(r.configMap('taken'));
    await r.publish([
      r.deployment('web', { replicas: 1 }, {}, 'app:2'),
      ...['same', 'new', 'theirs'].map((name) => r.configMap(name)),
      work(r.configMap('taken'), { conflictResolution: 'Overwrite' }),
      r.configMap('far', {}, { namespace: 'dry-elsewhere' }),
      secret('hunter3'),
      r.crd(),
      r.widget('w'),
    ]);
    const refs = await r.remote.listRefs(['refs/']);
    const writes = await r.recordWrites();
    const text = formatChanges(await dryRun(r.options(), new AbortController().signal));

    expect(text.split('\n').filter((line) => /^\w/.test(line))).toEqual([
      'create   ConfigMap dry-elsewhere/far',
      'create   ConfigMap dry/new',
      'delete   ConfigMap dry/old',
      'adopt    ConfigMap dry/taken',
      'conflict ConfigMap dry/theirs',
      'change   Secret dry/db',
      'create   CustomResourceDefinition widgets.dry.example.com',
      'change   Deployment dry/web',
      'create   Widget dry/w',
    ]);
    expect(text).toContain('~ spec.template.spec.containers[app].image: "app:1" -> "app:2"');
    expect(text).toContain('~ data.password: (hidden) -> (hidden)');
    expect((await writes()).filter(({ requestURI }) => !requestURI.includes('dryRun=All'))).toEqual([]);
    expect(await r.remote.listRefs(['refs/'])).toEqual(refs);
  });

  it('exits with 1 and the reason if anything failed, and with 0 on the signal', async () => {
    const r = rig('command');
    const control = new AbortController();
    const { remote, logger, systemNamespace: namespace } = r;
    const base = { remote, logger, namespace, cluster: CLUSTER, intervalMs: 100, signal: control.signal };
    const run = (rest: object) =>
      agentCommand({ ...base, kubeconfig: r.member.agentKubeconfig, stateDir: r.dir, ...rest });
    expect(await run({ once: true })).toBe(1);
    expect(r.logs.at(-1)).toContain('has no refs/heads/gitmada/work/edge');
    expect(await remote.listRefs(['refs/'])).toEqual(new Map());
    await r.publish([r.configMap('one')]);
    expect(await run({ once: true })).toBe(0);

    const daemon = run({});
    await r.publish([r.configMap('two')]);
    await r.reported();
    control.abort();
    expect(await daemon).toBe(0);
  });
});
