// Fields that others own: gitmada.io/ignore-fields, injected CA bundles and KEDA's counts.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { generateIdentity } from 'age-encryption';
import { describe, expect, it } from 'vitest';
import { unsealing } from '../../src/agent/apply/unseal.js';
import { dryRun } from '../../src/agent/dry-run/dry-run.js';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { SEALED, SEALED_FIELD } from '../../src/api/protocol/secrets.js';
import { encrypt, recipientOf } from '../../src/crypto/age.js';
import { KubeError } from '../../src/kube/errors.js';
import { widgetCrd } from '../support/manifests.js';
import { type AgentRig, until, useCluster, work } from './agent-rig.js';

const rigFor = useCluster();

const ignoring = (pointers: string) => ({ annotations: { 'gitmada.io/ignore-fields': pointers } });
const preview = (rig: AgentRig) => dryRun(rig.options(), new AbortController().signal);
const [INJECTED, FROM_GIT] = rootCertificates.map((pem) => btoa(pem));

/** Runs the agent, and expects it to leave the cluster as it is. */
async function expectNoWrite(rig: AgentRig) {
  const writes = await rig.recordWrites();
  expect(await rig.once()).toEqual([]);
  expect((await writes()).filter(({ objectRef }) => objectRef.namespace !== rig.systemNamespace)).toEqual([]);
}

const clientWith = (rig: AgentRig, methods: object) =>
  new Proxy(rig.kube, { get: (real, name) => methods[name] ?? real[name].bind(real) });

function kubectl(rig: AgentRig, ...args: string[]) {
  return rig.member.kubectl(['-n', rig.ns, ...args]);
}

/** A server-side apply by another tool, which fails on a conflict. */
function applyAsOther(rig: AgentRig, manifest: object) {
  const file = join(rig.dir, 'other.json');
  writeFileSync(file, JSON.stringify(manifest));
  return kubectl(rig, 'apply', '--server-side', '--field-manager=other', '-f', file);
}

const webhook = (name: string, caBundle?: string | null, rest = {}) => ({
  name: `${name}.example.com`,
  admissionReviewVersions: ['v1'],
  sideEffects: 'None',
  clientConfig: { url: 'https://127.0.0.1:1/', caBundle },
  ...rest,
});
const webhooks = (rig: AgentRig, kind: string, list: object[], metadata = {}) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: `${kind}WebhookConfiguration`,
  metadata: { name: rig.ns, ...metadata },
  webhooks: list,
});

describe('gitmada.io/ignore-fields', () => {
  it('sets fields at creation, and then leaves changes, additions and removals to others', async () => {
    const rig = rigFor('ignored');
    const config = (v: string, metadata: object = ignoring('/data/changed, /data/removed, /data/added')) =>
      rig.configMap('app', { changed: v, removed: v, ours: v }, metadata);
    const secret = (v: string) =>
      rig.object('v1', 'Secret', 'app', {
        metadata: { ...ignoring('/stringData'), labels: { v } },
        stringData: { a: v },
      });
    await rig.sync([config('1'), secret('1')]);
    expect((await rig.get(config('1'))).data).toEqual({ changed: '1', removed: '1', ours: '1' });

    await applyAsOther(rig, rig.configMap('app', { changed: 'theirs', added: 'theirs' }));
    await rig.patch(config('1'), { data: { removed: null } });
    const data = { b: btoa('rotated') };
    await rig.patch(secret('1'), { data: { a: null, ...data } });
    await expectNoWrite(rig);

    await rig.publish([config('2'), secret('2')]);
    expect((await preview(rig)).flatMap(({ details }) => details)).toEqual([
      '~ data.ours: "1" -> "2"',
      '~ metadata.labels.v: "1" -> "2"',
    ]);
    expect(await rig.once()).toEqual([]);
    expect((await rig.get(secret('2'))).data).toEqual(data);
    await rig.patch(config('2'), { data: { ours: 'drifted' } });
    await rig.once();
    expect((await rig.get(config('2'))).data).toEqual({ changed: 'theirs', added: 'theirs', ours: '2' });

    await rig.sync([config('2', {})]);
    expect((await rig.get(config('2'))).data).toEqual({ changed: '2', removed: '2', added: 'theirs', ours: '2' });
  });

  it('sets a key that git adds under a final *, once, and only if nobody else has set it', async () => {
    const rig = rigFor('ignored-new-keys');
    const config = (data: object) => rig.configMap('app', data, ignoring('/data/*'));
    const live = async () => (await rig.get(config({}))).data;
    await rig.sync([config({ removed: '1' })]);
    await rig.patch(config({}), { data: { removed: null, taken: 'theirs' } });
    await rig.sync([config({ removed: '2', taken: '2', added: '2', brief: '2' })]);
    expect(await live()).toEqual({ taken: 'theirs', added: '2', brief: '2' });

    await rig.patch(config({}), { data: { brief: null } });
    await expectNoWrite(rig);
    await rig.sync([config({ removed: '3', added: '3', brief: '3' })]);
    expect(await live()).toEqual({ taken: 'theirs', added: '2' });

    // Git stops mentioning the map, to leave all of it to the others.
    await rig.patch(config({}), { data: { added: 'theirs' } });
    await rig.sync([rig.object('v1', 'ConfigMap', 'app')]);
    expect(await live()).toEqual({ taken: 'theirs', added: 'theirs' });
  });

  it('hides no drift if the annotation was added by hand', async () => {
    const rig = rigFor('ignored-by-hand');
    const web = rig.deployment('web', { replicas: 0 });
    await rig.sync([web]);
    await kubectl(rig, 'annotate', 'deployment', 'web', 'gitmada.io/ignore-fields=/spec/template');
    await kubectl(rig, 'set', 'env', 'deployment', 'web', 'DEBUG=1');
    await rig.once();
    expect((await rig.get(web)).spec.template.spec.containers[0].env).toBeUndefined();
  });

  it.each(['/data', '/data/a'])('keeps %s when another applier withdraws its own key beside it', async (pointer) => {
    const rig = rigFor(`withdrawn-${pointer.length}`);
    const map = rig.configMap('shared', { a: 'first' }, ignoring(pointer));
    await rig.sync([map]);
    await applyAsOther(rig, rig.configMap('shared', { b: 'theirs' }));
    await applyAsOther(rig, rig.object('v1', 'ConfigMap', 'shared'));
    expect((await rig.get(map)).data).toEqual({ a: 'first' });
    await expectNoWrite(rig);
  });

  it('keeps one key of a sealed Secret, and records no value', async () => {
    const rig = rigFor('ignored-sealed');
    const identity = await generateIdentity();
    writeFileSync(join(rig.dir, 'key'), identity);
    const kube = unsealing(rig.kube, join(rig.dir, 'key'));
    const secret = rig.object('v1', 'Secret', 'app', { metadata: ignoring('/data/theirs') });
    const sealed = async (v: string) => {
      const values = JSON.stringify({ secret: keyOfManifest(secret), data: { ours: btoa(v), theirs: btoa(v) } });
      const ciphertext = await encrypt(values, [await recipientOf(identity)]);
      return { ...secret, data: { ours: SEALED, theirs: SEALED }, [SEALED_FIELD]: ciphertext };
    };
    const rotated = btoa('rotated-password');
    await rig.sync([await sealed('1')], {}, { kube });
    await rig.patch(secret, { data: { theirs: rotated } });
    await rig.sync([await sealed('2')], {}, { kube });
    expect((await rig.get(secret)).data).toEqual({ ours: btoa('2'), theirs: rotated });
    const records = await rig.member.request('GET', `/api/v1/namespaces/${rig.systemNamespace}/configmaps`);
    expect(JSON.stringify([rig.logs, records.body])).not.toContain(rotated);
  });

  it('keeps what was there before the annotation or an adoption, even if the field is immutable', async () => {
    const rig = rigFor('ignored-later');
    const selector = (app: string) => ({ matchLabels: { app } });
    const web = (app: string, replicas: number, metadata = {}) => {
      const manifest = rig.deployment('web', { replicas, selector: selector(app) }, metadata, `app:${replicas}`);
      return {
        ...manifest,
        spec: { ...manifest.spec, template: { ...manifest.spec.template, metadata: { labels: { app } } } },
      };
    };
    await rig.sync([web('old', 2)]);
    await rig.create(rig.configMap('found', { kept: 'live', ours: 'live' }));
    await rig.patch(rig.configMap('found'), { metadata: { managedFields: [{}] } });

    const found = rig.configMap('found', { ours: 'git' }, ignoring('/data/kept'));
    const next = web('new', 3, ignoring('/spec/replicas, /spec/selector, /spec/template/metadata/labels/app'));
    await rig.sync([next, work(found, { conflictResolution: 'Overwrite' })]);
    expect((await rig.get(found)).data).toEqual({ kept: 'live', ours: 'git' });
    expect((await rig.get(next)).spec).toMatchObject({
      replicas: 2,
      selector: selector('old'),
      template: { spec: { containers: [{ image: 'app:3' }] } },
    });
    await kubectl(rig, 'scale', 'deployment', 'web', '--replicas=0');
    await expectNoWrite(rig);
  });

  it('protects what kubectl adds to a pod template, and nothing beside it', async () => {
    const rig = rigFor('ignored-pods');
    const web = (image: string) =>
      rig.deployment('web', { replicas: 0 }, ignoring('/spec/template/spec/containers/*/resources/limits'), image);
    await rig.sync([web('app:1')]);
    await kubectl(rig, 'set', 'resources', 'deployment', 'web', '--limits=memory=1Gi');
    await expectNoWrite(rig);
    await kubectl(rig, 'set', 'env', 'deployment', 'web', 'DEBUG=1');
    await rig.sync([web('app:2')]);
    const [{ image, env, resources }] = (await rig.get(web(''))).spec.template.spec.containers;
    expect([image, env, resources.limits]).toEqual(['app:2', undefined, { memory: '1Gi' }]);
  });

  it('follows the elements of a keyed list', async () => {
    const rig = rigFor('ignored-keyed');
    const open = (...names: string[]) =>
      webhooks(
        rig,
        'Validating',
        names.map((name) => webhook(name, undefined, { failurePolicy: 'Ignore' })),
        ignoring('/webhooks/*/failurePolicy'),
      );
    await rig.sync([open('a', 'b', 'c')]);
    await applyAsOther(
      rig,
      webhooks(
        rig,
        'Validating',
        ['a', 'b'].map((name) => ({
          name: `${name}.example.com`,
          failurePolicy: 'Fail',
          clientConfig: { caBundle: INJECTED },
        })),
      ),
    );
    await kubectl(
      rig,
      'patch',
      'validatingwebhookconfiguration',
      rig.ns,
      '--type=json',
      '-p',
      '[{"op":"replace","path":"/webhooks/2/failurePolicy","value":"Fail"}]',
    );
    await expectNoWrite(rig);
    await rig.sync([open('new', 'c', 'a')]);
    expect((await rig.get(open())).webhooks.map(({ name, failurePolicy }) => `${name} ${failurePolicy}`)).toEqual([
      'new.example.com Ignore',
      'c.example.com Fail',
      'a.example.com Fail',
    ]);
  });

  it('shares an atomic list or map with the controller that takes it over', async () => {
    const rig = rigFor('ignored-atomic');
    const routes = (weights: object, port = 80) =>
      Object.entries(weights).map(([name, weight]) => ({ name, port, weight }));
    const widget = (list?: object[]) => ({
      ...rig.widget('web', ignoring('/spec/routes/*/weight')),
      spec: { size: 1, routes: list },
    });
    const service = (app: string) =>
      rig.object('v1', 'Service', 'web', {
        metadata: ignoring('/spec/selector/hash'),
        spec: { selector: { app }, ports: [{ port: 80 }] },
      });
    const live = async () => [(await rig.get(widget())).spec.routes, (await rig.get(service(''))).spec.selector];
    await rig.sync([rig.crd(), widget(routes({ stable: 100, canary: 0, old: 0 })), service('web')]);
    await rig.patch(widget(), { spec: { routes: routes({ stable: 70, canary: 30, old: 0 }) } });
    await rig.patch(service(''), { spec: { selector: { hash: 'abc' } } });
    await expectNoWrite(rig);

    await rig.patch(widget(), { spec: { routes: routes({ stable: 60, canary: 40, old: 0 }, 81) } });
    await rig.patch(service(''), { spec: { selector: { app: 'drifted' } } });
    await rig.once();
    expect(await live()).toEqual([routes({ stable: 60, canary: 40, old: 0 }), { app: 'web', hash: 'abc' }]);

    await rig.sync([rig.crd(), widget(routes({ added: 5, canary: 0, stable: 100 })), service('next')]);
    expect(await live()).toEqual([routes({ added: 5, canary: 40, stable: 60 }), { app: 'next', hash: 'abc' }]);

    await rig.patch(widget(), { spec: { routes: routes({ added: 6, canary: 40, stable: 60 }) } });
    await rig.sync([rig.crd(), widget()]);
    expect((await rig.get(widget())).spec).toEqual({ size: 1 });
  });

  it('does not overwrite a value that changes between the read and the write', async () => {
    const rig = rigFor('ignored-race');
    const config = (ours: string) => rig.configMap('app', { ours, theirs: 'git' }, ignoring('/data/theirs'));
    await rig.sync([config('1')]);
    let hasRaced = false;
    const apply: AgentRig['kube']['apply'] = async (address, ...rest) => {
      if (address.name === 'app' && !hasRaced) hasRaced = await rig.patch(config(''), { data: { theirs: 'newer' } });
      return rig.kube.apply(address, ...rest);
    };
    await rig.sync([config('2')], {}, { kube: clientWith(rig, { apply }) });
    expect((await rig.get(config(''))).data).toEqual({ ours: '2', theirs: 'newer' });
  });

  it('leaves the fields of a running Job alone', async () => {
    const rig = rigFor('ignored-job');
    const metadata = { ...ignoring('/spec/activeDeadlineSeconds, /spec/suspend'), labels: { team: 'a' } };
    const job = rig.job('migrate', { activeDeadlineSeconds: 600 }, metadata);
    await rig.sync([work(job, { share: { id: 'run-0', job: 'migrate', phase: 'Open' } })]);
    await rig.patch(job, { metadata: { labels: { team: 'b' } }, spec: { activeDeadlineSeconds: 900 } });
    await rig.once();
    expect(await rig.get(job)).toMatchObject({
      metadata: { labels: { team: 'a' } },
      spec: { activeDeadlineSeconds: 900, suspend: false },
    });
  });
});

describe('an injected caBundle', () => {
  const inject = async (rig: AgentRig, manifest: object) => {
    const { webhooks: list } = await rig.get(manifest);
    const injected = list.map((each) => ({ ...each, clientConfig: { ...each.clientConfig, caBundle: INJECTED } }));
    await rig.patch(manifest, { webhooks: injected });
  };
  const bundlesOf = async (rig: AgentRig, manifest: object) =>
    (await rig.get(manifest)).webhooks.map(({ clientConfig }) => clientConfig.caBundle);

  it.each(['Validating', 'Mutating'])(
    'survives every placeholder in a %s webhook, but no certificate',
    async (kind) => {
      const rig = rigFor(`bundle-${kind.toLowerCase()}`);
      const written = ['Cg==', '', null, undefined, btoa('to be injected'), '${CA_BUNDLE}', FROM_GIT];
      const list = written.map((bundle, index) => webhook(`w${index}`, bundle));
      const config = webhooks(rig, kind, list);
      await rig.sync([config]);
      await inject(rig, config);
      await rig.sync([webhooks(rig, kind, list.toReversed())]);
      expect(await bundlesOf(rig, config)).toEqual([FROM_GIT, ...Array(6).fill(INJECTED)]);

      await rig.sync([webhooks(rig, kind, [list[0], webhook('w6')])]);
      expect(await bundlesOf(rig, config)).toEqual([INJECTED, undefined]);
    },
  );

  it('beats a certificate if the object asks for injection, and survives an adoption', async () => {
    const rig = rigFor('bundle-asked');
    const annotations = { 'cert-manager.io/inject-ca-from': 'a/b' };
    const asking = (labels = {}) => webhooks(rig, 'Validating', [webhook('a', FROM_GIT)], { annotations, labels });
    const found = webhooks(rig, 'Mutating', [webhook('a')]);
    await rig.create(webhooks(rig, 'Mutating', [webhook('a', INJECTED)]));
    await rig.patch(found, { metadata: { managedFields: [{}] } });
    await rig.sync([asking(), work(found, { conflictResolution: 'Overwrite' })]);
    expect(await bundlesOf(rig, asking())).toEqual([FROM_GIT]);
    await inject(rig, asking());
    await expectNoWrite(rig);
    await rig.sync([asking({ v: '2' }), webhooks(rig, 'Mutating', [webhook('a')], { labels: { v: '2' } })]);
    expect([await bundlesOf(rig, asking()), await bundlesOf(rig, found)]).toEqual([[INJECTED], [INJECTED]]);
  });

  it('survives in a CRD, and in an APIService until git gives up on injection', async () => {
    const rig = rigFor('bundle-apis');
    const crd = (v: string) => {
      const { metadata, spec, ...head } = rig.crd();
      const hook = { conversionReviewVersions: ['v1'], clientConfig: webhook('', 'Cg==').clientConfig };
      const conversion = { strategy: 'Webhook', webhook: hook };
      return { ...head, metadata: { ...metadata, labels: { v } }, spec: { ...spec, conversion } };
    };
    const api = (annotations: object, rest: object) => ({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.bundle.example.com', annotations },
      spec: {
        ...{ group: 'bundle.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 },
        service: { namespace: rig.ns, name: 'absent' },
        ...rest,
      },
    });
    const insecure = { caBundle: 'Cg==', insecureSkipTLSVerify: true };
    const tls = async () => {
      const { caBundle, insecureSkipTLSVerify } = (await rig.get(api({}, {}))).spec;
      return { caBundle, insecureSkipTLSVerify };
    };
    await rig.sync([crd('1'), api({}, insecure)]);
    await rig.patch(crd('1'), { spec: { conversion: { webhook: { clientConfig: { caBundle: INJECTED } } } } });
    await rig.patch(api({}, {}), { spec: { caBundle: INJECTED, insecureSkipTLSVerify: false } });
    await rig.sync([crd('2'), api({ 'cert-manager.io/inject-ca-from': 'a/b' }, insecure)]);
    expect((await rig.get(crd('2'))).spec.conversion.webhook.clientConfig.caBundle).toBe(INJECTED);
    expect(await tls()).toEqual({ caBundle: INJECTED });

    await rig.sync([api({}, insecure)]);
    expect(await tls()).toEqual({ insecureSkipTLSVerify: true });
    // An APIService that does not answer would hold up the deletion of namespaces.
    await rig.sync([]);
  });
});

describe("a ScaledObject's target", () => {
  const keda = widgetCrd('keda.sh', { versions: ['v1alpha1'] });
  keda.metadata.name = 'scaledobjects.keda.sh';
  keda.spec.names = { plural: 'scaledobjects', kind: 'ScaledObject' };
  const scaler = (rig: AgentRig, name: string, ref = {}) =>
    rig.object('keda.sh/v1alpha1', 'ScaledObject', name, { spec: { scaleTargetRef: { name, ...ref } } });
  const scale = (rig: AgentRig, manifest: object, replicas: number) =>
    rig.member.request('PATCH', `${rig.path(manifest)}/scale?fieldManager=keda`, { spec: { replicas } });

  it("gets git's count while the cluster has no KEDA, and once the ScaledObject has left the commit", async () => {
    const rig = rigFor('keda-listed');
    const web = (replicas: number) => rig.deployment('web', { replicas });
    const count = async () => (await rig.get(web(0))).spec.replicas;
    await rig.sync([web(1)]);
    await rig.publish([web(2), scaler(rig, 'web')]);
    expect(await rig.once()).toHaveLength(1);
    expect(await count()).toBe(2);

    await rig.sync([keda, web(2), scaler(rig, 'web')]);
    await scale(rig, web(0), 0);
    await rig.sync([keda, web(3), scaler(rig, 'web')]);
    expect(await count()).toBe(0);
    await rig.sync([keda, web(3)]);
    expect(await count()).toBe(3);
    await rig.sync([]);
  });

  it('keeps its count, even if KEDA comes later, until the ScaledObject is gone', async () => {
    const rig = rigFor('keda-live');
    const web = (image: string) => rig.deployment('web', { replicas: 1 }, {}, image);
    await rig.publish([web('app:1')]);
    rig.start();
    await rig.reported();
    await rig.create(keda);
    await until(() => rig.create(scaler(rig, 'web')));
    await scale(rig, web(''), 0);
    await until(async () => expect((await rig.get(web(''))).status.replicas ?? 0).toBe(0));
    await rig.publish([web('app:2')]);
    await rig.reported();
    await until(async () => expect(await rig.reportOn(web(''))).toMatchObject({ applied: true, health: 'Healthy' }));
    expect((await rig.get(web(''))).spec.replicas).toBe(0);

    await rig.delete(scaler(rig, 'web'));
    await until(async () => expect((await rig.get(web(''))).spec.replicas).toBe(1));
  });

  it('may be of a custom kind that keeps its count in another field', async () => {
    const rig = rigFor('keda-custom');
    const subresources = { scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } };
    const widget = (v: string) => rig.widget('db', { labels: { v } });
    const target = { apiVersion: widget('').apiVersion, kind: 'Widget' };
    const rest = [
      work(keda, { conflictResolution: 'Overwrite' }),
      widgetCrd(`${rig.ns}.example.com`, { subresources }),
      scaler(rig, 'db', target),
    ];
    await rig.sync([...rest, widget('1')]);
    await scale(rig, widget(''), 0);
    await rig.sync([...rest, widget('2')]);
    expect((await rig.get(widget(''))).spec.size).toBe(0);
  });

  it('keeps the count that KEDA set, and no other, if the agent may not list ScaledObjects', async () => {
    const rig = rigFor('keda-forbidden');
    const list: AgentRig['kube']['list'] = (query, signal) => {
      if (query.type.kind !== 'ScaledObject') return rig.kube.list(query, signal);
      throw new KubeError(403, 'Forbidden', 'forbidden');
    };
    const kube = clientWith(rig, { list });
    const both = ['paused', 'by-hand'].map((name) => rig.deployment(name));
    await rig.sync([work(keda, { conflictResolution: 'Overwrite' }), ...both]);
    await scale(rig, both[0], 2);
    await kubectl(rig, 'scale', 'deployment', 'by-hand', '--replicas=2');
    expect(await rig.once({ kube })).toEqual([]);
    expect(await Promise.all(both.map(async (each) => (await rig.get(each)).spec.replicas))).toEqual([2, 1]);
  });
});
