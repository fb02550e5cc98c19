import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { startSandbox } from '../../src/sandbox/sandbox.js';
import { cloneWorkingCopy } from '../../src/sandbox/working-copy.js';
import { leaseControlPlane } from '../support/control-planes/lease.js';

const PODS = '/api/v1/namespaces/default/pods';
const dir = mkdtempSync(join(tmpdir(), 'gitmada-sandbox-'));
let sandbox, member;

const eventually = (read) => expect.poll(read, { timeout: 90_000, interval: 100 });
const get = async (path) => (await member.request('GET', path)).body;
const statusOf = async (name) => (await get(`${PODS}/${name}`)).status;
const phaseOf = async (name) => (await statusOf(name)).phase;
const eventsOf = (name) => member.kubelet.journal().flatMap((entry) => (entry.name === name ? [entry.event] : []));

async function createPod(name, script, spec = {}, metadata = {}) {
  const annotations = Object.fromEntries(Object.entries(script).map(([k, v]) => [`sandbox.gitmada.io/${k}`, v]));
  const { status } = await member.request('POST', PODS, {
    metadata: { name, annotations, ...metadata },
    spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'app' }], ...spec },
  });
  expect(status).toBe(201);
}

beforeAll(async () => {
  const members = [{ name: 'edge', labels: { gpu: 'yes' }, nodes: { cpu: '2' } }];
  sandbox = await startSandbox({ dir, members, controlPlane: leaseControlPlane, start: { hub: false, agents: false } });
  member = sandbox.member('edge');
});

afterAll(async () => {
  await sandbox?.stop();
  rmSync(dir, { recursive: true });
});

test('the repository holds a Cluster per member, with its keys', async () => {
  const copy = await cloneWorkingCopy(sandbox.repo.cloneUrl, join(dir, 'copy'));
  expect(parse(await copy.git(['show', 'origin/main:clusters/edge.yaml']), { version: '1.1' })).toEqual({
    apiVersion: 'cluster.karmada.io/v1alpha1',
    kind: 'Cluster',
    metadata: {
      name: 'edge',
      labels: { gpu: 'yes' },
      annotations: {
        'gitmada.io/agent-keys': expect.stringMatching(/^ssh-ed25519 /),
        'gitmada.io/age-recipients': sandbox.keys.agents.get('edge').recipient,
      },
    },
    spec: { syncMode: 'Pull' },
  });
  expect([sandbox.hub, sandbox.agent('edge')]).toEqual([undefined, undefined]);
  expect(() => sandbox.member('core')).toThrow('Its members are: edge');
});

describe('pods', () => {
  test('a Deployment becomes available, and a Job completes with each pod counted once', async () => {
    await member.kubectl(['create', 'deployment', 'web', '--image=web', '--replicas=2']);
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'app' }] } };
    const spec = { completions: 6, parallelism: 3, template };
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'batch' }, spec };
    await member.kubectl(['apply', '-f', '-'], JSON.stringify(job));
    await member.kubectl(['wait', '--for=condition=Complete', '--timeout=90s', 'job/batch']);
    await member.kubectl(['rollout', 'status', '--timeout=90s', 'deployment/web']);
    const events = member.kubelet.journal().filter(({ labels }) => labels['job-name'] === 'batch');
    expect(events.map(({ event }) => event).sort()).toEqual([
      ...Array(6).fill('Started'),
      ...Array(6).fill('Succeeded'),
    ]);
  });

  test.each([
    ['run', 'Never', 'Running', 'True', { running: {} }, ['Started']],
    ['hang', 'Never', 'Running', 'False', { running: {} }, ['Started']],
    ['succeed', 'Never', 'Succeeded', 'False', { terminated: { exitCode: 0 } }, ['Started', 'Succeeded']],
    ['fail', 'Never', 'Failed', 'False', { terminated: { exitCode: 1 } }, ['Started', 'Failed']],
    ['fail', 'Always', 'Running', 'False', { waiting: { reason: 'CrashLoopBackOff' } }, ['Started', 'Failed']],
    ['pending', 'Never', 'Pending', 'False', { waiting: { reason: 'ContainerCreating' } }, []],
    ['typo', 'Never', 'Pending', 'False', { waiting: { message: expect.stringContaining('not "typo"') } }, []],
  ])('%s with restartPolicy %s, then deleted', async (behavior, restartPolicy, phase, ready, state, events) => {
    const name = `${behavior}-${restartPolicy.toLowerCase()}`;
    const initContainers = phase === 'Pending' ? [] : [{ name: 'init', image: 'app' }];
    await createPod(name, { behavior, after: '200ms' }, { restartPolicy, initContainers }, { finalizers: ['a.io/b'] });
    await eventually(() => statusOf(name)).toMatchObject({ phase, containerStatuses: [{ state }] });
    const { conditions } = await statusOf(name);
    expect(conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: ready }));
    expect(conditions).toContainEqual(expect.objectContaining({ type: 'PodScheduled', status: 'True' }));
    expect(eventsOf(name)).toEqual(events);

    await member.request('DELETE', `${PODS}/${name}`);
    await eventually(async () => (await get(`${PODS}/${name}`)).metadata.deletionGracePeriodSeconds).toBe(0);
    expect(await phaseOf(name)).toBe(behavior === 'succeed' ? 'Succeeded' : 'Failed');
    await member.request('PATCH', `${PODS}/${name}`, { metadata: { finalizers: null } });
    await eventually(async () => (await get(`${PODS}/${name}`)).code).toBe(404);
    expect(eventsOf(name)).toEqual(events.length === 1 ? ['Started', 'Killed'] : events);
  });

  test('a pod starts when its annotation changes, and finishes on request, once', async () => {
    await createPod('asked', { behavior: 'pending' }, { nodeName: 'node-1' });
    await expect(member.kubelet.finish('default', 'asked', 'Succeeded')).rejects.toThrow('not running');
    await member.kubectl(['annotate', '--overwrite', 'pod/asked', 'sandbox.gitmada.io/behavior=run']);
    await eventually(() => phaseOf('asked')).toBe('Running');
    await member.kubelet.finish('default', 'asked', 'Succeeded');
    expect(await phaseOf('asked')).toBe('Succeeded');
    await expect(member.kubelet.finish('default', 'asked', 'Failed')).rejects.toThrow('not running');
    expect(eventsOf('asked')).toEqual(['Started', 'Succeeded']);
  });
});

describe('failures', () => {
  const main = (fields) => ({ containers: [{ name: 'main', image: 'app', ...fields }] });
  const eventsAbout = async (name) =>
    (await get(`/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${name}`)).items;
  const hasEvent = (name, event) => eventually(() => eventsAbout(name)).toContainEqual(expect.objectContaining(event));
  const apply = (...items) =>
    member.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const conditionsOf = async (path) => (await get(path)).status.conditions ?? [];
  const hasCondition = (path, reason, text) =>
    eventually(() => conditionsOf(path)).toContainEqual(
      expect.objectContaining({ reason, message: expect.stringContaining(text) }),
    );

  test("the API server takes the nodes' statuses and Events, and a pod starts when its Secret appears", async () => {
    const livenessProbe = { httpGet: { port: 80 }, failureThreshold: 1 };
    const volumes = [{ name: 'key', secret: { secretName: 'late' } }];
    const always = { restartPolicy: 'Always' };
    await createPod('no-image', {}, main({ image: 'app:missing' }));
    await createPod(
      'dead',
      { behavior: 'fail-liveness', 'back-off': '200ms' },
      { ...always, ...main({ livenessProbe }) },
    );
    await createPod('no-env', {}, { ...always, ...main({ envFrom: [{ secretRef: { name: 'late' } }] }) });
    await createPod(
      'no-volume',
      {},
      { ...always, volumes, ...main({ volumeMounts: [{ name: 'key', mountPath: '/k' }] }) },
    );
    await createPod('too-slow', { behavior: 'run' }, { activeDeadlineSeconds: 1 });

    await hasEvent('dead', {
      reason: 'Killing',
      count: expect.toSatisfy((count) => count > 1),
      source: { component: 'kubelet', host: 'node-1' },
      involvedObject: expect.objectContaining({ kind: 'Pod', fieldPath: 'spec.containers{main}' }),
    });
    await hasEvent('no-volume', { reason: 'FailedMount' });
    await eventually(() => statusOf('too-slow')).toMatchObject({ phase: 'Failed', reason: 'DeadlineExceeded' });
    await eventually(() => member.kubectl(['get', 'pods', 'no-image', 'dead', 'no-env', 'no-volume'])).toMatch(
      /ImagePullBackOff.*CrashLoopBackOff.*CreateContainerConfigError.*ContainerCreating/s,
    );

    await member.request('POST', '/api/v1/namespaces/default/secrets', { metadata: { name: 'late' } });
    await eventually(() => Promise.all(['no-env', 'no-volume'].map(phaseOf))).toEqual(['Running', 'Running']);
    expect(eventsOf('no-volume')).toEqual(['Started']);
    for (const name of ['no-image', 'dead']) await member.request('DELETE', `${PODS}/${name}`);
  });

  test('the real controllers report ServiceAccounts, quotas, claims, deadlines and restarts', async () => {
    const metadata = (name) => ({ name, namespace: 'failing' });
    const deployment = (name, spec) => ({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: metadata(name),
      spec: { selector: { matchLabels: { name } }, template: { metadata: { labels: { name } }, spec } },
    });
    const job = (name, behavior, spec) => {
      const annotations = { 'sandbox.gitmada.io/behavior': behavior, 'sandbox.gitmada.io/after': '0s' };
      const template = { metadata: { annotations }, spec: { restartPolicy: 'OnFailure', ...main() } };
      return { apiVersion: 'batch/v1', kind: 'Job', metadata: metadata(name), spec: { ...spec, template } };
    };
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await apply(
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'failing' } },
      {
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata: metadata('none'),
        spec: { hard: { pods: 0 }, scopes: ['NotBestEffort'] },
      },
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: metadata('data'), spec: claim },
      deployment('no-account', { ...main(), serviceAccountName: 'absent' }),
      deployment('no-volume', { ...main(), volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] }),
      job('slow', 'run', { activeDeadlineSeconds: 1 }),
      job('crashing', 'crash', { backoffLimit: 1 }),
    );
    // A quota only holds once its controller has given it a status.
    await eventually(
      async () => (await get('/api/v1/namespaces/failing/resourcequotas/none')).status.hard,
    ).toBeDefined();
    await apply(deployment('over-quota', main({ resources: { requests: { cpu: '1m' } } })));

    const deployments = '/apis/apps/v1/namespaces/failing/deployments';
    await hasCondition(`${deployments}/no-account`, 'FailedCreate', 'serviceaccount "absent" not found');
    await hasCondition(`${deployments}/over-quota`, 'FailedCreate', 'exceeded quota: none');
    await hasCondition('/apis/batch/v1/namespaces/failing/jobs/slow', 'DeadlineExceeded', 'deadline');
    await hasCondition('/apis/batch/v1/namespaces/failing/jobs/crashing', 'BackoffLimitExceeded', 'backoff limit');
    const pods = '/api/v1/namespaces/failing/pods';
    const waiting = async () => (await get(`${pods}?labelSelector=name=no-volume`)).items[0]?.status.conditions?.[0];
    await eventually(async () => (await waiting())?.message).toContain('unbound immediate PersistentVolumeClaims');
  });
});

test('capacity decides what is scheduled, and a node that goes takes its pods along', async () => {
  const containers = [{ name: 'main', image: 'app', resources: { requests: { cpu: '3' } } }];
  await createPod('big', { behavior: 'run' }, { containers, nodeSelector: { 'kubernetes.io/hostname': 'node-2' } });
  await member.setNodes({ count: 2 });
  await eventually(async () => (await statusOf('big')).conditions?.[0].message).toContain('Insufficient cpu');
  await member.setNodes({ cpu: 4 });
  await eventually(() => phaseOf('big')).toBe('Running');
  await member.setNodes({ count: 1 });
  await eventually(() => eventsOf('big')).toEqual(['Started', 'Killed']);
  expect((await get('/api/v1/nodes')).items.map((node) => [node.status.allocatable.cpu, node.spec.taints])).toEqual([
    ['4', undefined],
  ]);
});

test('the audit log tells users apart and has the options of a DELETE, but no Secret', async () => {
  const asAgent = `--kubeconfig=${member.agentKubeconfig}`;
  await member.kubectl([asAgent, 'create', 'secret', 'generic', 'key', '--from-literal=password=swordfish']);
  await member.request('DELETE', '/api/v1/namespaces/default/secrets/key', { propagationPolicy: 'Orphan' });
  const writes = async () =>
    (await member.audit())
      .filter(
        ({ objectRef, user }) =>
          objectRef?.resource === 'secrets' && objectRef.name === 'key' && !user.username.startsWith('system:'),
      )
      .map(({ user, verb, requestObject }) => [user.username, verb, requestObject?.propagationPolicy]);
  await eventually(writes).toEqual([
    ['gitmada-agent', 'create', undefined],
    ['admin', 'delete', 'Orphan'],
  ]);
  expect(JSON.stringify(await member.audit())).not.toContain(btoa('swordfish'));
});

test('a pod that ends while the API server is away is reported when it is back', async () => {
  await createPod('through', { after: '1500ms' });
  await eventually(() => eventsOf('through')).toContain('Started');
  await member.restartApiServer();
  await createPod('later', { after: '0s' });
  await eventually(() => Promise.all(['through', 'later'].map(phaseOf))).toEqual(['Succeeded', 'Succeeded']);
  expect(eventsOf('through')).toEqual(['Started', 'Succeeded']);
});

test('a wipe empties the cluster, and keeps its address, its nodes and the journal', async () => {
  await createPod('twice', { behavior: 'run' }, { nodeName: 'node-1' });
  await eventually(() => phaseOf('twice')).toBe('Running');
  const kubeconfig = readFileSync(member.agentKubeconfig, 'utf8');
  await member.wipe();
  expect(readFileSync(member.agentKubeconfig, 'utf8')).toBe(kubeconfig);
  expect((await get(PODS)).items).toEqual([]);
  expect((await get('/api/v1/nodes/node-1')).status.capacity.cpu).toBe('4');
  await createPod('twice', {});
  await eventually(() => phaseOf('twice')).toBe('Succeeded');
  expect(eventsOf('twice')).toEqual(['Started', 'Killed', 'Started', 'Succeeded']);
});
