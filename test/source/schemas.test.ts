import { describe, expect, it } from 'vitest';
import { parseYaml } from '../../src/base/yaml/index.js';
import { errorsOf, load, object, sourceOf } from './fixtures.js';

const POLICY = 'policy.karmada.io/v1alpha1';
const OURS = 'gitmada.io/v1alpha1';
const resourceSelectors = [{ apiVersion: 'apps/v1', kind: 'Deployment' }];
const flow = (text: string) => parseYaml(`{${text}}`) as any;

const policy = (spec = '', metadata = {}, kind = 'PropagationPolicy') =>
  object(POLICY, kind, metadata, { spec: { resourceSelectors, ...flow(spec) } });
const placed = (placement: string) => policy(`placement: {${placement}}`);
const cluster = (spec = '', metadata = {}) =>
  object('cluster.karmada.io/v1alpha1', 'Cluster', metadata, { spec: flow(spec) });
const ours = (kind: string, spec = '', name = 'a') => object(OURS, kind, { name }, { spec: flow(spec) });

describe('policies', () => {
  it('fills in defaults, and accepts nulls and the fields of an export', async () => {
    const exported = policy('placement: null, conflictResolution: "", preemption: Always, association: true', {
      uid: 'u',
      generation: 2,
    });
    const { policies } = await sourceOf({ 'a.yaml': { ...exported, status: {} } });
    expect(policies).toEqual([
      {
        namespace: 'default',
        name: 'a',
        location: { file: 'a.yaml', line: 1 },
        spec: {
          resourceSelectors: [{ ...resourceSelectors[0], namespace: 'default' }],
          placement: {},
          priority: 0,
          conflictResolution: 'Abort',
          propagateDeps: false,
          preserveResourcesOnDeletion: false,
        },
      },
    ]);
  });

  it('keeps every field as it was written', async () => {
    const written = policy(
      `resourceSelectors: [{apiVersion: "*", kind: "*", namespace: kube-system, labelSelector: {matchLabels: {a: ""}}}],
      priority: -3, propagateDeps: true, dependentOverrides: [o], schedulerName: s, conflictResolution: Overwrite,
      activationPreference: Lazy, preserveResourcesOnDeletion: true,
      suspension: {dispatchingOnClusters: {clusterNames: [a]}},
      schedulePriority: {priorityClassSource: KubePriorityClass, priorityClassName: high},
      placement: {
        clusterAffinities: [{affinityName: a, exclude: [x], overflowAffinities: [{affinityName: b, clusterNames: [b]}],
          labelSelector: {matchExpressions: [{key: k, operator: Exists}]},
          fieldSelector: {matchExpressions: [{key: zone, operator: In, values: [z]}]}}],
        clusterTolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 30}],
        spreadConstraints: [{spreadByField: region, minGroups: 2}, {maxGroups: 3}, {spreadByLabel: rack}],
        replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas, staticWeightList: [{targetCluster: {}, weight: 2}]}},
        workloadAffinity: {affinity: {groupByLabelKey: a}, antiAffinity: {groupByLabelKey: b}}}`,
      { namespace: 'dropped' },
      'ClusterPropagationPolicy',
    );
    const { policies } = await sourceOf({ 'a.yaml': written });
    expect(policies).toEqual([{ name: 'a', spec: (written as any).spec, location: expect.anything() }]);
  });

  it('forces propagateDeps for a ServiceImport', async () => {
    const written = policy('resourceSelectors: [{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport}]');
    expect((await sourceOf({ 'a.yaml': written })).policies[0]!.spec.propagateDeps).toBe(true);
  });

  it('points at each misspelling once, on its own line', async () => {
    const text = `apiVersion: ${POLICY}
kind: PropagationPolicy
metadata: {name: a}
spec:
  resourceSelector: []
  placement:
    clusterAfinity:
    replicaScheduling:
      replicaSchedulingType: divided
`;
    expect((await errorsOf({ 'a.yaml': text })).map(({ line, message }) => `${line} ${message}`)).toEqual([
      '5 spec.resourceSelector is not a known field. Did you mean "resourceSelectors"?',
      '7 spec.placement.clusterAfinity is not a known field. Did you mean "clusterAffinity"?',
      '9 spec.placement.replicaScheduling.replicaSchedulingType must be Duplicated or Divided. Did you mean "Divided"?',
    ]);
  });
});

const overflow = (term: string, tier: string) =>
  `clusterAffinities: [{affinityName: a, ${term} overflowAffinities: [{affinityName: ${tier}}]}]`;
const aggregated = 'replicaScheduling: {replicaDivisionPreference: Aggregated}';

it.each([
  ['spec is required', object(POLICY, 'PropagationPolicy')],
  ['needs at least one entry', policy('resourceSelectors: []')],
  ['kind is required', policy('resourceSelectors: [{apiVersion: v1}]')],
  ["policy's own namespace", policy('resourceSelectors: [{apiVersion: v1, kind: Pod, namespace: x}]')],
  ['at most 2147483647', policy('priority: 2147483648')],
  ['whole number', policy('priority: 1.5')],
  ['true or false', policy('propagateDeps: "true"')],
  ['Keep one', policy('suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: [a]}}')],
  ['KubePriorityClass', policy('schedulePriority: {priorityClassSource: Pod, priorityClassName: a}')],
  ['needs propagateDeps', policy('failover: {application: {decisionConditions: {}}}')],
  ['with clusterAffinity', placed('clusterAffinity: {}, clusterAffinities: [{affinityName: a}]')],
  ['already in use', placed('clusterAffinities: [{affinityName: a}, {affinityName: a}]')],
  ['at most 32', placed(`clusterAffinities: [{affinityName: ${'a'.repeat(33)}}]`)],
  ['selects clusters', placed(`${overflow('', 'b')}, ${aggregated}`)],
  ['already in use', placed(`${overflow('exclude: [x],', 'a')}, ${aggregated}`)],
  ['dynamicWeight', placed(overflow('exclude: [x],', 'b'))],
  ['as null. Quote it', placed('clusterAffinity: {labelSelector: {matchLabels: {env: null}}}')],
  ['one entry with In', placed('clusterAffinity: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}')],
  ['mean "zone"', placed('clusterAffinity: {fieldSelector: {matchExpressions: [{key: zones, operator: In}]}}')],
  ['must be a list', placed('clusterAffinity: {clusterNames: a}')],
  ['must be a list', placed('clusterAffinity: {clusterNames: ""}')],
  ['Exists or Equal', placed('clusterTolerations: [{key: a, operator: Lt}]')],
  ['no key', placed('clusterTolerations: [{value: a}]')],
  ['with Exists', placed('clusterTolerations: [{operator: Exists, value: a}]')],
  ['with spreadByField', placed('spreadConstraints: [{spreadByField: cluster, spreadByLabel: a}]')],
  ['at least minGroups', placed('spreadConstraints: [{minGroups: 3, maxGroups: 2}]')],
  ['second time', placed('spreadConstraints: [{}, {spreadByField: cluster}]')],
  ['spreadByField: cluster', placed('spreadConstraints: [{spreadByField: zone}]')],
  ['at least 1', placed('replicaScheduling: {weightPreference: {staticWeightList: [{targetCluster: {}, weight: 0}]}}')],
  ['must differ', placed('workloadAffinity: {affinity: {groupByLabelKey: a}, antiAffinity: {groupByLabelKey: a}}')],
  ['mean "PropagationPolicy"', object(POLICY, 'PropogationPolicy')],
  [`mean "${POLICY}"`, object('policy.karmada.io/v1', 'PropagationPolicy')],
  [`mean "${POLICY}"`, object('policy.karmda.io/v1alpha1', 'PropagationPolicy')],
  ['mean "cluster.karmada.io/v1alpha1"', object(OURS, 'Cluster')],
  ['FederatedHPA is not implemented', object('autoscaling.karmada.io/v1alpha1', 'FederatedHPA')],
  ['at most 48', cluster('', { name: 'a.lock' })],
  ['Windows', cluster('', { name: 'aux' })],
  ['with zones', cluster('zone: a, zones: [b]')],
  ['NoSchedule or NoExecute', cluster('taints: [{key: a, effect: PreferNoSchedule}]')],
  ['earlier taint', cluster('taints: [{key: a, effect: NoExecute}, {key: a, value: b, effect: NoExecute}]')],
  ['a quantity', { ...cluster(), status: flow('resourceSummary: {allocatable: {memory: 4GB}}') }],
  ['a duration', cluster('', { annotations: { 'gitmada.io/heartbeat': '30' } })],
  ['or an absolute path', cluster('', { annotations: { 'gitmada.io/state-repo': 'x' } })],
  ['must not hold a credential', ours('Fleet', 'stateRepo: https://me:secret@example.invalid/x')],
  ['must list public keys', cluster('', { annotations: { 'gitmada.io/agent-keys': 'ssh-rsa AAAA' } })],
  ['at most 100', ours('Fleet', 'deletionBudget: {percent: 101}')],
  ['more than 0', ours('Fleet', 'pushesPerMinute: 0')],
  ['approves nothing', ours('DeletionApproval')],
  ['applies to clusters', ours('DeletionApproval', 'resources: [{apiVersion: v1, kind: Pod, name: a}], forget: true')],
])('refuses with "%s"', async (phrase, manifest) => {
  expect(await errorsOf({ 'a.yaml': manifest })).toMatchObject([{ message: expect.stringContaining(phrase) }]);
});

describe('clusters', () => {
  it('reads an export from Karmada, and says what has no effect', async () => {
    const spec =
      'syncMode: Push, apiEndpoint: "https://a.example", zone: z1, taints: [{key: a, effect: NoSchedule, timeAdded: null}]';
    const status = flow(
      'resourceSummary: {allocatable: {cpu: 4}}, conditions: [{type: Ready, status: True, lastTransitionTime: x}]',
    );
    const { source, diagnostics } = await load({ 'a.yaml': { ...cluster(spec, { labels: { env: 'prod' } }), status } });
    expect(diagnostics.map(({ code, message }) => `${code} ${message.split(' ')[0]}`)).toEqual([
      'NoEffect spec.apiEndpoint',
      'NoEffect spec.syncMode',
    ]);
    expect(source!.clusters[0]).toEqual({
      name: 'a',
      labels: { env: 'prod' },
      annotations: {},
      spec: { syncMode: 'Push', zones: ['z1'], taints: [{ key: 'a', effect: 'NoSchedule' }] },
      status: { resourceSummary: { allocatable: { cpu: '4' } }, conditions: [{ type: 'Ready', status: 'True' }] },
      location: { file: 'a.yaml', line: 1 },
    });
  });

  it('needs only a name, and sorts by it', async () => {
    const tree = { '1.yaml': { ...cluster('', { name: 'b' }), spec: undefined }, '2.yaml': cluster() };
    expect((await sourceOf(tree)).clusters.map(({ name }) => name)).toEqual(['a', 'b']);
  });
});

it.each([
  ['DuplicateResource', cluster(), cluster('', { namespace: 'x' })],
  ['DuplicateResource', policy(), policy('', { namespace: 'default' })],
  ['DuplicateClusterId', cluster('id: x'), cluster('id: x', { name: 'b' })],
  ['DuplicateFleet', ours('Fleet'), ours('Fleet', '', 'b')],
])('reports a %s with both places', async (code, a, b) => {
  const errors = await errorsOf({ 'a.yaml': a, 'b.yaml': b });
  expect(errors).toMatchObject([{ code, file: 'b.yaml', message: expect.stringContaining('a.yaml:1') }]);
});

it('fills in the settings that a Fleet leaves out', async () => {
  expect((await sourceOf({})).fleet).toEqual({ deletionBudget: { percent: 25, minimum: 10 } });
  const { fleet } = await sourceOf({ 'a.yaml': ours('Fleet', 'deletionBudget: {percent: 0}, pushesPerMinute: 6') });
  expect(fleet).toMatchObject({ deletionBudget: { percent: 0, minimum: 10 }, pushesPerMinute: 6 });
});

it('gives the resources of an approval their namespaces', async () => {
  const spec = `resources: [{apiVersion: v1, kind: Pod, name: a}, {apiVersion: v1, kind: Namespace, namespace: x, name: a},
    {apiVersion: example.com/v1, kind: Widget, name: a}]`;
  const { approvals } = await sourceOf({ 'a.yaml': ours('DeletionApproval', spec) });
  expect(approvals[0]!.spec.resources!.map(({ kind, namespace }) => [kind, namespace])).toEqual([
    ['Pod', 'default'],
    ['Namespace', undefined],
    ['Widget', undefined],
    ['Widget', 'default'],
  ]);
});
