import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { diffFields } from '../../src/agent/dry-run/field-diff.js';
import { expectNoTrace, keyed, useKeys } from '../secrets/keys.js';
import { CHART_YAML, chartOf, usePrograms } from '../source/programs.js';
import { LiveFleet } from '../support/live-fleet.js';
import { clusterPolicy, deployment, divided, job, namespace, on, policy, yamlOf } from '../support/manifests.js';
import { everyObject } from '../support/secrets.js';

// Follows docs/guides/migrating.md. Helm really runs. For the other tools, the test creates objects with the labels and
// field managers that each tool would use, and then leaves them alone, as if the tool had been stopped.

const { paths } = usePrograms();
const { key } = useKeys();
const NEW_PODS = 'The pod template would change: expect its pods to be replaced.';
const APPS = '/apis/apps/v1/namespaces/shop/deployments';
const CORE = '/api/v1/namespaces/shop';
const JOBS = '/apis/batch/v1/namespaces/shop/jobs';
const KARMADA = {
  labels: { 'karmada.io/managed': 'true', 'work.karmada.io/permanent-id': 'f3a1' },
  annotations: { 'work.karmada.io/name': 'web-687f7fb96f', 'resourcetemplate.karmada.io/uid': '9c2e' },
};
const FLUX = {
  labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps', 'kustomize.toolkit.fluxcd.io/namespace': 'flux-system' },
};
let fleet;

beforeAll(async () => {
  fleet = await LiveFleet.start(['edge'], { start: { hub: false, agents: false } });
}, 600_000);
afterAll(() => fleet?.stop());

const workload = (name, replicas, pod = {}) => deployment(name, replicas, { metadata: { namespace: 'shop' }, ...pod });
const marked = (object, marks) => ({ ...object, metadata: { ...object.metadata, ...marks } });
const live = (path) => fleet.live('edge', path);

async function write(method, path, object, contentType = undefined) {
  const { status, body } = await fleet.member('edge').request(method, path, object, contentType);
  expect(status, body.message).toBeLessThan(300);
}
const create = (manager, path, object) => write('POST', `${path}?fieldManager=${manager}`, object);
const apply = (manager, path, object) =>
  write('PATCH', `${path}/${object.metadata.name}?fieldManager=${manager}`, object, 'application/apply-patch+yaml');

async function succeeds(...args) {
  const { code, stdout, stderr } = await fleet.gitmada(args);
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}
const agentArgs = (flag) => [
  ...['agent', flag, '--cluster', 'edge', '--kubeconfig', fleet.member('edge').kubeconfig],
  ...['--age-key-file', key('edge').file],
];
const agent = (flag) => succeeds(...agentArgs(flag));
const hub = () => succeeds('hub', '--once', '--age-key-file', key('hub').file);
const helmInstall = (name, chart, ...flags) =>
  promisify(execFile)(paths.helm, [
    ...['install', name, join(fleet.copy.dir, chart), '--namespace=shop', ...flags],
    `--kubeconfig=${fleet.member('edge').kubeconfig}`,
  ]);

async function publish(files) {
  await fleet.commit(files);
  await hub();
}

/** Runs `agent --dry-run`, and returns the detail lines under each heading of its output. */
async function dryRun() {
  const blocks = (await agent('--dry-run')).trim().split(/\n(?! )/);
  const lines = blocks.map((block) => block.split(/\n +/));
  return Object.fromEntries(lines.map(([heading, ...details]) => [heading.replace(/ +/, ' '), details]));
}

/** The pods' UIDs, once every Deployment has rolled out. */
async function settledPods() {
  await fleet.until('the Deployments have rolled out', async () =>
    (await live(APPS)).items.every(
      ({ metadata, spec, status }) =>
        status.observedGeneration === metadata.generation &&
        [status.replicas, status.updatedReplicas, status.readyReplicas].every((count) => count === spec.replicas),
    ),
  );
  return (await live(`${CORE}/pods`)).items.map(({ metadata }) => metadata.uid).sort();
}

test('objects of Karmada, Flux, Argo CD and Helm are taken over as the dry run says, and no pod restarts', async () => {
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web', namespace: 'shop' },
    spec: { type: 'NodePort', selector: { app: 'web' }, ports: [{ port: 80 }] },
  };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db', namespace: 'shop' } };
  const containers = (...env) => [{ name: 'main', image: 'api:1', env: env.map((name) => ({ name, value: 'on' })) }];
  const api = (...env) => workload('api', 1, { containers: containers(...env) });
  const cart = workload('cart', 2);
  const tracked = { 'argocd.argoproj.io/tracking-id': 'shop:apps/Deployment:shop/cart' };
  const lastApplied = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(cart) };
  const scaled = workload('scaled', undefined);
  const hook = job('setup', { metadata: { annotations: { 'helm.sh/hook': 'pre-install' } } });

  await create('karmada-controller-manager', '/api/v1/namespaces', namespace('shop', KARMADA));
  await create('karmada-controller-manager', APPS, marked(workload('web', 3), KARMADA));
  await create('karmada-controller-manager', `${CORE}/services`, marked(service, KARMADA));
  await create('karmada-agent', JOBS, job('import', { metadata: KARMADA, suspend: true }));
  await apply('kustomize-controller', APPS, marked(api('CACHE', 'REGION'), FLUX));
  await apply('kustomize-controller', `${CORE}/secrets`, { ...secret, data: { user: 'YQ==', old: 'Yg==' } });
  await create('argocd-controller', APPS, marked(cart, { annotations: { ...tracked, ...lastApplied } }));
  await apply('argocd-controller', APPS, workload('scaled', 2));
  await write('PATCH', `${APPS}/cart?fieldManager=kubectl-rollout`, {
    spec: { template: { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': '2025-01-01T00:00:00Z' } } } },
  });
  await fleet.commit({
    'charts/app/Chart.yaml': CHART_YAML,
    'charts/app/templates/all.yaml': `# For {{ .Capabilities.KubeVersion }}\n${yamlOf(workload('gateway', 1), hook)}`,
  });
  await helmInstall('gateway', 'charts/app', '--no-hooks');
  await fleet.until('the old pods of cart have gone', async () => (await settledPods()).length === 9);
  const pods = await settledPods();

  const exported = marked(workload('web', 4), {
    uid: '9c2e',
    resourceVersion: '812',
    labels: { 'propagationpolicy.karmada.io/permanent-id': '77b0' },
    annotations: { 'propagationpolicy.karmada.io/name': 'web', 'propagationpolicy.karmada.io/namespace': 'shop' },
  });
  const policies = (conflictResolution) => [
    clusterPolicy('namespaces', [namespace('shop')], {}, { conflictResolution }),
    policy('rest', undefined, on('edge'), { namespace: 'shop', conflictResolution }),
    policy('web', [exported], divided({ edge: 3, far: 1 }), { namespace: 'shop', conflictResolution }),
  ];
  await publish({
    'clusters/far.yaml': { apiVersion: 'cluster.karmada.io/v1alpha1', kind: 'Cluster', metadata: { name: 'far' } },
    'policies.yaml': policies('Overwrite'),
    'karmada.yaml': [namespace('shop'), exported, await live(`${CORE}/services/web`)],
    'flux.yaml': [api('CACHE'), { ...secret, data: { user: 'YQ==' } }],
    'argo.yaml': [cart, marked(scaled, { labels: { 'resourcetemplate.karmada.io/retain-replicas': 'true' } })],
    'helm.yaml': chartOf('gateway', { path: 'charts/app', disableHooks: true }, { namespace: 'shop' }),
  });

  // The old pipeline filled in a variable that the source lacks.
  const first = await dryRun();
  expect(Object.keys(first).filter((heading) => first[heading].includes(NEW_PODS))).toEqual([
    'adopt Deployment shop/api',
  ]);
  expect(first['adopt Deployment shop/api']).toContain('- spec.template.spec.containers[main].env[REGION].value: "on"');
  expect(first['adopt Deployment shop/web']).toContain('- metadata.labels["karmada.io/managed"]: "true"');
  expect(first['adopt Secret shop/db']).toContain('- data.old: (hidden)');

  expect(first).not.toHaveProperty(['adopt Deployment shop/gateway']);
  await agent('--report-capabilities');

  await publish({ 'flux.yaml': [api('CACHE', 'REGION'), { ...secret, data: { user: 'YQ==' } }] });
  const objects = {
    'Namespace shop': CORE,
    'Service shop/web': `${CORE}/services/web`,
    'Secret shop/db': `${CORE}/secrets/db`,
    ...Object.fromEntries(
      ['web', 'api', 'cart', 'scaled', 'gateway'].map((name) => [`Deployment shop/${name}`, `${APPS}/${name}`]),
    ),
  };
  const before = await Promise.all(Object.values(objects).map(live));
  const promised = await dryRun();
  expect(Object.values(promised).flat().join('\n')).not.toMatch(/ spec\.|pod template/);

  await agent('--once');
  expect(await settledPods()).toEqual(pods);
  for (const [index, [name, path]] of Object.entries(objects).entries()) {
    const after = await live(path);
    expect(after.metadata.uid).toBe(before[index].metadata.uid);
    expect(diffFields(before[index], after), name).toEqual(promised[`adopt ${name}`]);
    const keys = Object.keys({ ...after.metadata.labels, ...after.metadata.annotations });
    expect(keys).toContain('gitmada.io/fleet');
    expect(keys.join().replace('resourcetemplate.karmada.io/retain', '')).not.toMatch(/karmada|fluxcd|argo|meta\.helm/);
  }

  await write('DELETE', `${CORE}/secrets?labelSelector=${encodeURIComponent('owner=helm,name=gateway')}`, undefined);
  await publish({ 'policies.yaml': policies('Abort') });
  await agent('--once');
  expect(await settledPods()).toEqual(pods);
  expect((await live(JOBS)).items.map(({ metadata }) => metadata.name)).toEqual(['import']);
});

const DB_SECRET = `{{- $live := lookup "v1" "Secret" .Release.Namespace "store" }}
apiVersion: v1
kind: Secret
metadata: { name: store }
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
  token: {{ randAlphaNum 24 | b64enc }}
`;

test('a Helm release keeps its generated passwords and its pods, and an upgrade keeps what the chart looks up', async () => {
  const store = workload('store', 1, { image: '{{ .Values.image }}' });
  const checksum = '{{ include (print $.Template.BasePath `/secret.yaml`) . | sha256sum }}';
  store.spec.template.metadata.annotations = { checksum };
  await fleet.commit({
    'charts/store/Chart.yaml': CHART_YAML,
    'charts/store/values.yaml': 'image: store:1',
    'charts/store/templates/secret.yaml': DB_SECRET,
    'charts/store/templates/store.yaml': JSON.stringify(store, undefined, 2),
  });
  await helmInstall('store', 'charts/store');
  const data = async () => (await live(`${CORE}/secrets/store`)).data;
  const [pods, installed] = [await settledPods(), await data()];

  const chart = (values) => chartOf('store', { path: 'charts/store', values }, { namespace: 'shop' });
  await publish({
    'clusters/edge.yaml': keyed('edge', key('edge')),
    'store.yaml': [
      chart({}),
      policy('store', [chart({})], on('edge'), { namespace: 'shop', conflictResolution: 'Overwrite' }),
    ],
  });
  const promised = await dryRun();
  for (const heading of ['adopt Secret shop/store', 'adopt Deployment shop/store']) {
    expect(promised[heading].at(-1)).toContain('Generated values are kept');
    expect(promised[heading].join('\n')).not.toMatch(/ data\.| spec\.|pod template/);
  }

  const waiting = await fleet.gitmada(agentArgs('--once'));
  expect(waiting).toMatchObject({ code: 1, stderr: expect.stringContaining('until the hub has taken them over') });
  await hub();
  await agent('--once');
  expect((await live(`${APPS}/store`)).metadata.labels).toHaveProperty(['gitmada.io/fleet']);
  expect([await settledPods(), await data()]).toEqual([pods, installed]);

  await publish({ 'store.yaml': chart({ image: 'store:2' }) });
  await agent('--once');
  const upgraded = await data();
  expect((await live(`${APPS}/store`)).spec.template.spec.containers[0].image).toBe('store:2');
  expect(upgraded.password).toBe(installed.password);
  expect(upgraded.token).not.toBe(installed.token);
  expectNoTrace([installed.password, installed.token, upgraded.token].map(atob), {
    git: everyObject(fleet.sandbox.repo.path),
    output: JSON.stringify([promised, waiting]),
  });
});
