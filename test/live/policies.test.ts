import { afterAll, beforeAll, expect, test } from 'vitest';
import { git } from '../git/fixtures.js';
import { LiveFleet } from '../support/live-fleet.js';
import {
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  dynamic,
  namespace,
  on,
  policy,
  selectorOf,
} from '../support/manifests.js';

// The tests share one fleet, and run in order.
const MEMBERS = ['east', 'west'];
const POLICY = 'policy.karmada.io/v1alpha1';
const CORE = '/api/v1/namespaces/default';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
let fleet;

const statusOf = async (name) => (await fleet.view('clusters', name)).status;
const inEach = (read) => Promise.all(MEMBERS.map(read));
const replicasAt = (path) => inEach(async (member) => (await fleet.live(member, path))?.spec.replicas ?? 0);
const apply = async (files) => fleet.applied(await fleet.commit(files));
const eventually = (what, check) => fleet.until(what, () => check().then(() => true));
const healthy = (name) =>
  fleet.until(`${name} is healthy`, async () => {
    const { aggregatedStatus } = (await fleet.view('bindings', `${name}-deployment`)).status;
    return aggregatedStatus.length > 0 && aggregatedStatus.every(({ health }) => health === 'Healthy');
  });

async function resize(member, nodes) {
  await fleet.member(member).setNodes(nodes);
  await eventually(`${member} reports its new size`, async () =>
    expect((await statusOf(member)).resourceSummary.allocatable).toMatchObject(nodes),
  );
}

beforeAll(async () => {
  fleet = await LiveFleet.start([
    { name: 'east', nodes: { count: 4, cpu: '4' } },
    { name: 'west', nodes: { cpu: '4', memory: '10Gi' } },
  ]);
  await fleet.member('east').request('PATCH', '/api/v1/nodes/node-4', { spec: { unschedulable: true } });
  await fleet.commit({
    'clusters/east.yaml': cluster('east', { region: 'asia', annotations: { 'gitmada.io/heartbeat': '3s' } }),
    'clusters/west.yaml': cluster('west', { region: 'europe' }),
  });
});
afterAll(() => fleet?.stop());

test('agents report their nodes, and a cordoned one is not room', async () => {
  await eventually('both have reported', async () =>
    expect(await inEach(statusOf)).toMatchObject([
      { nodeSummary: { totalNum: 4, readyNum: 4 }, resourceSummary: { allocatable: { cpu: '12', pods: '330' } } },
      { nodeSummary: { totalNum: 1, readyNum: 1 }, resourceSummary: { allocatable: { cpu: '4', memory: '10Gi' } } },
    ]),
  );
});

test('dynamic weights follow node capacity, and a change of capacity alone moves nothing', async () => {
  const web = (replicas) => deployment('web', replicas, { requests: { cpu: '500m' } });
  await apply({ 'web.yaml': [web(8), policy('web', [web(8)], dynamic)] });
  expect(await replicasAt(`${DEPLOYMENTS}/web`)).toEqual([6, 2]);
  await healthy('web');
  expect((await statusOf('west')).resourceSummary.allocated).toMatchObject({ cpu: '1' });

  await resize('west', { cpu: '400', pods: '400' });
  await apply({ 'unrelated.yaml': configMap('unrelated') });
  expect(await replicasAt(`${DEPLOYMENTS}/web`)).toEqual([6, 2]);

  await apply({ 'web.yaml': [web(10), policy('web', [web(10)], dynamic)] });
  expect(await replicasAt(`${DEPLOYMENTS}/web`)).toEqual([6, 4]);
});

test('fifteen workloads, pushed one by one, fill a cluster with room for ten and no more', async () => {
  const clusterAffinities = ['west', 'east'].map((name) => ({ affinityName: name, clusterNames: [name] }));
  const names = Array.from({ length: 15 }, (_, index) => `tenant-${index + 1}`);
  for (const [index, name] of names.entries()) {
    const tenant = deployment(name, 1, { requests: { memory: '1Gi' } });
    const files = { [`${name}.yaml`]: [tenant, policy(name, [tenant], { ...dynamic, clusterAffinities })] };
    await fleet.decided(await fleet.commit(files));
    // A workload that is starting can briefly be counted twice. Without these pauses, the tenth could be sent to east.
    if ([5, 8, 9].includes(index + 1)) for (const earlier of names.slice(0, index + 1)) await healthy(earlier);
  }
  const tenantsIn = async (member) =>
    (await fleet.live(member, DEPLOYMENTS)).items.filter(({ metadata }) => names.includes(metadata.name));
  await fleet.until('all have arrived', async () => (await inEach(tenantsIn)).flat().length === 15);
  expect((await inEach(tenantsIn)).map(({ length }) => length)).toEqual([5, 10]);
  for (const name of names) await healthy(name);
});

test('a small pod that goes, and then a restart of the agent, cause no report', async () => {
  const east = fleet.member('east');
  const ref = (name) => git(fleet.sandbox.repo.path, 'rev-parse', name);
  const containers = [{ name: 'main', image: 'app:1', resources: { requests: { cpu: '50m' } } }];
  await east.request('POST', `${CORE}/pods`, {
    metadata: { name: 'visitor' },
    spec: { nodeName: 'node-1', containers },
  });
  await fleet.until('it is counted', async () => (await statusOf('east')).resourceSummary.allocated.cpu === '3050m');
  const before = await ref('gitmada/status/east');

  await east.request('DELETE', `${CORE}/pods/visitor`, { gracePeriodSeconds: 0 });
  await fleet.sandbox.agent('east').stop();
  const once = ['agent', '--cluster', 'east', '--kubeconfig', east.agentKubeconfig, '--once'];
  expect(await fleet.gitmada(once)).toMatchObject({ code: 0 });
  fleet.sandbox.startAgent('east');
  expect(await git(fleet.sandbox.repo.path, 'log', '--patch', `${before}..gitmada/status/east`)).toBe('');
});

test('a Deployment brings its ConfigMap and Secret, and takes them along when it moves', async () => {
  const api = deployment('api', 1, {
    volumes: [
      { name: 'settings', configMap: { name: 'api' } },
      { name: 'key', secret: { secretName: 'api' } },
    ],
  });
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'api' }, stringData: { key: 'sesame' } };
  const placed = (member) => ({
    'api.yaml': [api, configMap('api'), secret, policy('api', [api], on(member), { propagateDeps: true })],
  });
  const paths = [`${DEPLOYMENTS}/api`, `${CORE}/configmaps/api`, `${CORE}/secrets/api`];
  const kindsIn = async (member) =>
    (await Promise.all(paths.map((path) => fleet.live(member, path)))).flatMap((object) => object?.kind ?? []);
  const all = ['Deployment', 'ConfigMap', 'Secret'];

  await apply(placed('east'));
  expect(await inEach(kindsIn)).toEqual([all, []]);
  await fleet.commit(placed('west'));
  await eventually('all three have moved', async () => expect(await inEach(kindsIn)).toEqual([[], all]));
});

test('an override arrives with the values of each cluster filled in', async () => {
  const site = configMap('site', { endpoint: 'unset' });
  const plaintext = [{ path: '/data/endpoint', operator: 'replace', value: '${cluster.name}.${cluster.region}' }];
  const override = {
    apiVersion: POLICY,
    kind: 'OverridePolicy',
    metadata: { name: 'site', annotations: { 'gitmada.io/substitute': 'true' } },
    spec: { resourceSelectors: [selectorOf(site)], overrideRules: [{ overriders: { plaintext } }] },
  };
  await apply({ 'site.yaml': [site, policy('site', [site]), override] });
  const endpointIn = async (member) => (await fleet.live(member, `${CORE}/configmaps/site`)).data.endpoint;
  expect(await inEach(endpointIn)).toEqual(['east.asia', 'west.europe']);
});

test('suspension stops drift repair in its cluster until it is lifted', async () => {
  const flags = configMap('flags', { mode: 'git' });
  const path = `${CORE}/configmaps/flags`;
  const files = (suspension) => ({ 'flags.yaml': [flags, policy('flags', [flags], {}, { suspension })] });
  const modes = () => inEach(async (member) => (await fleet.live(member, path)).data.mode);
  await apply(files(undefined));
  await apply(files({ dispatchingOnClusters: { clusterNames: ['west'] } }));

  await inEach((member) => fleet.member(member).request('PATCH', path, { data: { mode: 'hand' } }));
  await fleet.until('west has seen the drift', async () => {
    const reports = (await fleet.read()).fleet.reportOf('west').works;
    return [...reports].some(([, { reason }]) => reason === 'Suspended');
  });
  await eventually('east alone is repaired', async () => expect(await modes()).toEqual(['git', 'hand']));

  await apply(files(undefined));
  expect(await modes()).toEqual(['git', 'git']);
});

test('a FederatedResourceQuota gives each cluster its part, and sums what they use', async () => {
  const team = { namespace: 'team' };
  const quota = {
    apiVersion: POLICY,
    kind: 'FederatedResourceQuota',
    metadata: { name: 'budget', ...team },
    spec: {
      overall: { cpu: '5' },
      staticAssignments: [
        { clusterName: 'east', hard: { cpu: '3' } },
        { clusterName: 'west', hard: { cpu: '2' } },
      ],
    },
  };
  const worker = deployment('worker', 3, { metadata: team, requests: { cpu: '250m' } });
  await apply({ 'team.yaml': [namespace('team'), quota] });
  // Kubernetes counts a pod that is admitted in the same instant as its quota only at its next resync, minutes later.
  await eventually('the quotas are in force', async () =>
    expect((await fleet.view('frq', 'budget')).status.aggregatedStatus).toMatchObject(
      MEMBERS.map(() => ({ used: { cpu: '0' } })),
    ),
  );
  await apply({ 'worker.yaml': [worker, policy('worker', [worker], divided({ east: 2, west: 1 }), team)] });
  const hardIn = async (member) =>
    (await fleet.live(member, '/api/v1/namespaces/team/resourcequotas/budget')).spec.hard.cpu;
  expect(await inEach(hardIn)).toEqual(['3', '2']);
  await eventually('the usage is summed', async () =>
    expect((await fleet.view('frq', 'budget')).status).toMatchObject({
      overall: { cpu: '5' },
      overallUsed: { cpu: '750m' },
    }),
  );
});

const definition = (kind) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.example.com` },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

const rules = (kind, scripts) => ({
  apiVersion: 'config.karmada.io/v1alpha1',
  kind: 'ResourceInterpreterCustomization',
  metadata: { name: kind.toLowerCase() },
  spec: {
    target: { apiVersion: 'example.com/v1', kind },
    customizations: Object.fromEntries(Object.entries(scripts).map(([key, luaScript]) => [key, { luaScript }])),
  },
});

test('Lua divides and judges a custom resource, and a script that loops fails only its own', async () => {
  const [pool, spinner] = ['Pool', 'Spinner'].map((kind) => ({
    apiVersion: 'example.com/v1',
    kind,
    metadata: { name: 'main' },
    spec: { size: 6 },
  }));
  const definitions = [definition('Pool'), definition('Spinner')];
  const replicaRevision = 'function ReviseReplica(obj, n) obj.spec.size = n return obj end';
  await fleet.commit({
    'kinds.yaml': [definitions, clusterPolicy('kinds', definitions)],
    'rules.yaml': [
      rules('Pool', {
        replicaResource: 'function GetReplicas(obj) return obj.spec.size, nil end',
        replicaRevision,
        healthInterpretation:
          'function InterpretHealth(obj) return obj.status ~= nil and obj.status.filled == obj.spec.size end',
      }),
      rules('Spinner', { replicaResource: 'function GetReplicas(obj) while true do end end', replicaRevision }),
    ],
    'custom.yaml': [pool, spinner, policy('custom', [pool, spinner], divided({ east: 2, west: 1 }))],
  });

  const path = (plural) => `/apis/example.com/v1/namespaces/default/${plural}/main`;
  const sizes = (plural) => inEach(async (member) => (await fleet.live(member, path(plural)))?.spec.size);
  const judged = (...healths) =>
    eventually(`the pool is ${healths.join(' and ')}`, async () => {
      const { aggregatedStatus } = (await fleet.view('bindings', 'main-pool')).status;
      expect(aggregatedStatus.map(({ health }) => health)).toEqual(healths);
    });
  await eventually('the pool is divided', async () => expect(await sizes('pools')).toEqual([4, 2]));
  await judged('Unhealthy', 'Unhealthy');
  await fleet.member('east').request('PATCH', `${path('pools')}/status`, { status: { filled: 4 } });
  await judged('Healthy', 'Unhealthy');

  expect(await sizes('spinners')).toEqual([undefined, undefined]);
  expect(await fleet.sandbox.hub.log()).toMatch(/Spinner default\/main: GetReplicas .* instructions/);
});
