import { describe, expect, test } from 'vitest';
import { isDue } from '../../../src/agent/causes/cause.js';
import { Lookup } from '../../../src/agent/causes/lookup.js';
import { podSelectorOf } from '../../../src/agent/causes/workload.js';
import {
  NOW,
  Objects,
  ago,
  condition,
  crashing,
  ended,
  event,
  pod,
  readyPod,
  refTo,
  running,
  unscheduled,
  waiting,
  workload,
} from './rig.js';

function look(kube: Objects, leads = {}) {
  const parts = { kube, now: () => NOW, pace: async () => undefined, signal: new AbortController().signal };
  return new Lookup(parts, refTo(kube.all[0]), leads).run();
}

/** The cause that is reported for the first object, or 'starting'. */
async function causeOf(...objects: any[]) {
  const cause = (await look(new Objects(objects))).causes.find((each) => isDue(each, NOW));
  return cause ? `${cause.reason}: ${cause.message}` : 'starting';
}
const causeIn = (...objects: any[]) => causeOf(workload(), ...objects);
const creating = (more = {}) => pod({ state: waiting('ContainerCreating'), status: { phase: 'Pending' }, ...more });

describe('an image', () => {
  const containerd =
    'failed to pull and unpack image "docker.io/shop/web:2": failed to resolve reference "docker.io/shop/web:2"';
  const crio = 'initializing source docker://shop/web:2';

  test.each([
    [`rpc error: code = NotFound desc = ${containerd}: docker.io/shop/web:2: not found`, 'The image was not found.'],
    [`${crio}: reading manifest 2 in docker.io/shop/web: manifest unknown`, 'The image was not found.'],
    [
      `${containerd}: failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized`,
      'denies access',
    ],
    [
      `${crio}: reading manifest 2 in quay.io/shop/web: unauthorized: access to the requested resource is not authorized`,
      'denies access',
    ],
    [
      `${containerd}: pull access denied, repository does not exist or may require authorization`,
      'does not exist, or needs credentials',
    ],
    [
      `${containerd}: failed to do request: Head "https://r/v2/?sig=hunter2": dial tcp: lookup r on 10.0.0.1:53: no such host`,
      'cannot be reached',
    ],
    [
      `${crio}: pinging container registry r: Get "https://r/v2/": dial tcp 10.1.1.1:443: i/o timeout`,
      'cannot be reached',
    ],
    [`${containerd}: 429 Too Many Requests - Server message: toomanyrequests`, 'limits the rate'],
    [`rpc error: code = NotFound desc = ${containerd}: no match for platform in manifest: not found`, 'platform'],
    [`${containerd}: unexpected EOF`, 'cannot be reached'],
    [`${containerd}: unexpected status from HEAD request to https://r/v2/: 504 Gateway Timeout`, 'cannot be reached'],
    [`${crio}: received unexpected HTTP status: 500 Internal Server Error`, 'cannot be reached'],
    ['short-name "shop/web:2" did not resolve to an alias', 'needs the name of a registry'],
    [`${containerd}: tls: failed to verify certificate: x509: certificate signed by unknown authority`, 'TLS'],
  ])('has one text for the pull and its back-off: %s', async (error, detail) => {
    const failed = await causeIn(pod({ state: waiting('ErrImagePull', error) }));
    expect(failed).toMatch(/^ImagePullBackOff: Cannot pull the image shop\/web:2\. /);
    expect(failed).toContain(detail);
    const backingOff = pod({ state: waiting('ImagePullBackOff', 'Back-off pulling image "shop/web:2"') });
    expect(await causeIn(backingOff, event('Failed', `Failed to pull image "shop/web:2": ${error}`))).toBe(failed);
  });
});

const probe = { httpGet: { path: '/ready?key=hunter2', port: 'http' } };
const killed = (kind: string) => event('Killing', `Container app failed ${kind} probe, will be restarted`);
const mount = (error: string, more = {}) =>
  event('FailedMount', `MountVolume.SetUp failed for volume "data" : ${error}`, more);
const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data-web-0' } }];
const claim = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data-web-0', uid: 'claim' },
  status: { phase: 'Pending' },
};
const unbound = (age: number) =>
  unscheduled('0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims. preemption: 0/3', {
    spec: { volumes },
    age,
  });
const noCpu = '0/3 nodes are available: 3 Insufficient cpu.';
const init = (state: object, spec = {}) =>
  pod({
    spec: { initContainers: [{ name: 'setup', ...spec }] },
    state: waiting('PodInitializing'),
    status: { phase: 'Pending', initContainerStatuses: [{ name: 'setup', ...state }] },
  });
const evicted = (age: number) =>
  pod({
    name: 'gone',
    age,
    status: {
      phase: 'Failed',
      reason: 'Evicted',
      message: 'The node was low on resource: memory. Threshold quantity: 100Mi, available: 9Mi.',
    },
  });

test.each([
  [
    'InvalidImageName: The image name "r/${TAG}" is not valid.',
    pod({ container: { image: 'https://me:hunter2@r/${TAG}' }, state: waiting('InvalidImageName') }),
  ],
  ['CrashLoopBackOff: Container app keeps crashing with exit code 3.', pod({ state: crashing(3) })],
  ['CrashLoopBackOff: Container app keeps crashing with exit code 3.', pod({ state: { state: ended(3) } })],
  [
    'CrashLoopBackOff: Container app keeps crashing with exit code 3.',
    readyPod({ state: { ...crashing(3), ...running(2), ready: true } }),
  ],
  [
    'CrashLoopBackOff: Container app keeps crashing with exit code 0.',
    pod({ state: crashing(0, { reason: 'Completed' }) }),
  ],
  ['CrashLoopBackOff: Init container setup keeps crashing with exit code 2.', init(crashing(2))],
  [
    'CrashLoopBackOff: Container setup keeps crashing with exit code 0.',
    init(crashing(0), { restartPolicy: 'Always' }),
  ],
  [
    'OOMKilled: Container app ran out of memory, and has no memory limit.',
    pod({ state: crashing(137, { reason: 'OOMKilled' }) }),
  ],
  [
    'ContainerCannotRun: Container app cannot start. The command was not found in the image.',
    pod({
      state: crashing(128, {
        reason: 'StartError',
        message: 'runc create failed: exec: "hunter2": stat hunter2: no such file or directory: unknown',
      }),
    }),
  ],
  [
    'ContainerCannotRun: Container app cannot start. The command was not found in the image.',
    pod({
      state: waiting('CreateContainerError', 'container create failed: executable file `/bin/x` not found in $PATH'),
    }),
  ],
  [
    'ContainerCannotRun: Container app cannot start. A sandbox.gitmada.io annotation of the pod is wrong. See docs/guides/sandbox.md.',
    pod({ state: waiting('CreateContainerConfigError', 'sandbox.gitmada.io/behavior must be one of run, not "x".') }),
  ],
  [
    'ContainerCannotRun: Container app cannot start.',
    pod({ state: waiting('RunContainerError', 'invalid environment variable "KEY=hunter2"') }),
  ],
  [
    'MissingSecret: Secret db has no key url.',
    pod({ state: waiting('CreateContainerConfigError', "couldn't find key url in Secret shop/db") }),
  ],
  [
    'MissingConfigMap: The ConfigMap of volume data has no key a.conf.',
    creating({ spec: { volumes } }),
    mount('configmap references non-existent config key: a.conf'),
  ],
  [
    'MissingSecret: Secret tls does not exist.',
    creating(),
    mount('secret "tls" not found', { last: 90 }),
    event('FailedMount', 'Unable to attach or mount volumes: timed out'),
  ],
  [
    'VolumeFailed: Volume data cannot be mounted.',
    creating({ spec: { volumes } }),
    mount('mount -o password=hunter2 failed'),
  ],
  [
    'VolumeFailed: A volume cannot be attached. Another node still uses the volume.',
    creating(),
    event('FailedAttachVolume', 'Multi-Attach error for volume "pvc-1" Volume is already used by pod(s) a'),
  ],
  [
    "PodSandboxFailed: The node cannot set up a pod's sandbox. No IP address is free.",
    creating(),
    event('FailedCreatePodSandBox', 'plugin type="aws-cni" failed (add): failed to assign an IP address to container'),
  ],
  [
    'ProbeFailed: Container app fails its readiness probe (GET /ready on port http). The answer is HTTP 503.',
    pod({ container: { readinessProbe: probe }, state: running(200) }),
    event('Unhealthy', 'Readiness probe failed: HTTP probe failed with statuscode: 503'),
  ],
  [
    'ProbeFailed: Container app fails its liveness probe (a command).',
    pod({ container: { livenessProbe: { exec: { command: ['hunter2'] } } }, state: crashing(137) }),
    killed('liveness'),
    event('Unhealthy', 'Liveness probe failed: hunter2'),
  ],
  [
    'ProbeFailed: Container app fails its startup probe (TCP port 80).',
    pod({ container: { startupProbe: { tcpSocket: { port: 80 } } }, state: crashing(143) }),
    killed('startup'),
  ],
  [
    'Unschedulable: No node can take a pod: Insufficient cpu; Insufficient memory; nodes had untolerated taint gpu.',
    unscheduled(
      '0/9 nodes are available: 1 node(s) had untolerated taint {gpu: true}, 2 Insufficient memory, 3 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, 5 Insufficient cpu. no new claims to deallocate, preemption: 0/9 nodes are available: 9 Preemption is not helpful for scheduling..',
    ),
  ],
  [
    "Unschedulable: No node can take a pod: nodes didn't match Pod's node affinity/selector.",
    unscheduled("0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector."),
  ],
  [
    'Unschedulable: No node can take a pod: no nodes available to schedule pods.',
    unscheduled('no nodes available to schedule pods'),
  ],
  [
    'SchedulingGated: A pod waits for the scheduling gate example.com/quota.',
    unscheduled('', { spec: { schedulingGates: [{ name: 'example.com/quota' }] } }),
  ],
  ['UnboundClaim: PersistentVolumeClaim data-web-* has no volume.', unbound(200), claim],
  [
    'UnboundClaim: PersistentVolumeClaim data-web-* has no volume. The error is: limit reached, request id: <id>.',
    unbound(100),
    claim,
    event('ProvisioningFailed', 'limit reached, request id: 7a1', { uid: 'claim', first: 90 }),
  ],
  ['Evicted: A pod was evicted. The node was low on memory.', evicted(60), creating()],
  [
    'NodeLost: A pod is on a node that is not ready.',
    readyPod({ status: { conditions: [condition('Ready', 'False'), condition('ContainersReady', 'True')] } }),
  ],
  ["PodsStuck: A pod's containers have not been created.", creating({ age: 4000 })],
  ['PodsStuck: The controller makes no progress. Check kube-controller-manager.', readyPod()],
  ['PodsStuck: Init container setup has not finished.', init(running(700))],
  [
    'PodsStuck: A pod does not finish terminating. The pod has the finalizers a.io/b.',
    readyPod({ metadata: { deletionTimestamp: ago(700), finalizers: ['a.io/b'] } }),
  ],
  [
    'PodsStuck: The controller has not created the pods. Check kube-controller-manager.',
    pod({ owner: 'another', state: crashing(1) }),
  ],
])('%s', async (expected, ...objects) => {
  expect(await causeIn(...objects)).toBe(expected);
});

test.each([
  ['a container that is being created', creating()],
  [
    'a pod that a drain evicts',
    pod({
      metadata: { deletionTimestamp: ago(1) },
      status: { phase: 'Failed', conditions: [condition('DisruptionTarget', 'True')] },
    }),
  ],
  [
    'a readiness probe that has not passed yet',
    pod({ container: { readinessProbe: probe }, state: running(40) }),
    event('Unhealthy', 'Readiness probe failed: x'),
  ],
  [
    'a startup probe that has not passed yet',
    pod({ container: { readinessProbe: probe, startupProbe: probe }, state: { ...running(200), started: false } }),
  ],
  ['a claim that is being provisioned', unbound(60), claim],
  ['a pod that the scheduler has only just refused', unscheduled(noCpu, { age: 3 })],
  ['a pod for which a node is coming', unscheduled(noCpu), event('TriggeredScaleUp', 'pod triggered scale-up')],
  [
    'a pod that waits for another to stop',
    unscheduled(noCpu),
    readyPod({ name: 'old', metadata: { deletionTimestamp: ago(-20) } }),
  ],
  [
    'a container that is back after a reboot',
    pod({ state: { ...crashing(255, { reason: 'Unknown' }), ...running(3) } }),
  ],
  [
    'a crash that is long over',
    readyPod({ state: { ...crashing(1), ...running(200), ready: true } }),
    creating({ name: 'web-1' }),
  ],
  ['an init container that has succeeded at last', init({ ...crashing(1), state: ended(0) })],
  ['an old eviction', evicted(4000), creating()],
  ['an Event about an earlier pod of the name', creating(), mount('secret "tls" not found', { uid: 'earlier' })],
  [
    'an error that the pod has got past',
    creating(),
    mount('secret "tls" not found', { last: 50 }),
    event('Pulling', 'Pulling image'),
  ],
])('%s is no failure', async (_, ...objects) => {
  expect(await causeIn(...objects)).toBe('starting');
});

test.each([
  [
    'pods "web-x2k9p" is forbidden: exceeded quota: team, requested: pods=1,limits.cpu=2, used: pods=3,limits.cpu=7, limited: pods=3,limits.cpu=8',
    'QuotaExceeded: ResourceQuota team has no room for the pods: limits.cpu, pods.',
  ],
  [
    'pods "web-x2k9p" is forbidden: failed quota: team: must specify limits.cpu for: app',
    'QuotaExceeded: ResourceQuota team refuses the pods: must specify limits.cpu for: app.',
  ],
  [
    'pods "web-x2k9p" is forbidden: [minimum memory usage per Container is 1Gi, but request is 5Mi, maximum cpu usage per Container is 1, but limit is 2]',
    'QuotaExceeded: A LimitRange refuses the pods: maximum cpu usage per Container is 1, but limit is 2; minimum memory usage per Container is 1Gi, but request is 5Mi.',
  ],
  [
    'admission webhook "a.io" denied the request: pod shop/web-x2k9p lacks a team',
    'PodsRefused: The pods cannot be created: admission webhook "a.io" denied the request: pod shop/web-* lacks a team.',
  ],
])('a refusal reads the same from a condition and from an Event: %s', async (message, expected) => {
  const conditions = [condition('ReplicaFailure', 'True', { reason: 'FailedCreate', message })];
  expect(await causeOf(workload('Deployment', { status: { conditions } }))).toBe(expected);
  const failed = event('FailedCreate', `create Pod web-0 in StatefulSet web failed error: ${message}`, { uid: 'web' });
  expect(await causeIn(failed)).toBe(expected);
  expect(await causeIn(failed, creating({ age: 5 }))).toBe('starting');
});

const tally = (causes: string) => [unscheduled(`0/5 nodes are available: ${causes}. preemption: 0/5 nodes`)];
const refused = (message: string) => [event('FailedCreate', message, { uid: 'web' })];
const cannotRun = (error: string) => [pod({ state: waiting('CreateContainerError', error) })];
const unprovisioned = (node: string, blob: string) => [
  unbound(100),
  { ...claim, metadata: { ...claim.metadata, annotations: { 'volume.kubernetes.io/selected-node': node } } },
  event('ProvisioningFailed', `config doesn't contain node ${node}: ${blob.repeat(12)}`, { uid: 'claim', first: 90 }),
];
const noRoom = 'persistentvolumeclaims "data-web-0" is forbidden: exceeded quota: q, requested: storage=5Gi, used: 2Gi';

test.each([
  ['Insufficient cpu', tally('5 Insufficient cpu'), tally('2 Insufficient cpu, 3 node(s) had untolerated taint(s)')],
  [
    'Insufficient cpu',
    tally("1 Insufficient cpu, 4 node(s) didn't satisfy plugin(s) [NodeAffinity]"),
    tally('1 Insufficient cpu, 4 node is filtered out by the prefilter result'),
  ],
  ['Insufficient cpu', tally('5 Insufficient cpu'), [unscheduled('0/2 nodes are unavailable: 2 Insufficient cpu.')]],
  [
    "PersistentVolume's node affinity",
    tally('5 node(s) had volume node affinity conflict'),
    tally("2 node(s) didn't match PersistentVolume's node affinity"),
  ],
  [
    'no room for the claims',
    refused(`create Claim data-web-0 for Pod web-0 in StatefulSet web failed error: ${noRoom}`),
    refused(`Create Pod web-0 in StatefulSet web failed error: failed to create PVC data-web-0: ${noRoom}`),
  ],
  [
    'Pod/shop/web-* was blocked',
    refused('Error creating: resource Pod/shop/web-6d4f8c7b59- was blocked'),
    refused('Error creating: resource Pod/shop/web-7ddd5f85b5-r4jq4 was blocked'),
  ],
  ["doesn't contain node", unprovisioned('edge-1', 'aB3_x'), unprovisioned('worker', 'Zq-9k')],
  [
    'not executable',
    cannotRun('unable to start container process: exec: "/app": permission denied'),
    cannotRun('container create failed: open executable: Operation not permitted'),
  ],
  [
    'user does not exist',
    cannotRun('failed to generate spec: no users found'),
    cannotRun('unable to find user app: no matching entries in passwd file'),
  ],
])('two clusters give one line for "%s"', async (words, one, other) => {
  expect(await causeIn(...one)).toContain(words);
  expect(await causeIn(...other)).toBe(await causeIn(...one));
});

test('a node that rejects a pod for any reason is named', async () => {
  const status = { phase: 'Failed', reason: 'PodOSNotSupported', message: 'Pod was rejected: Failed to admit pod' };
  expect(await causeIn(pod({ age: 9, status }))).toBe('Evicted: A node rejected a pod: PodOSNotSupported.');
});

describe('revisions', () => {
  test('a crashing pod of an earlier revision neither fails an update that is going on, nor holds its end back', async () => {
    const old = pod({ labels: { 'controller-revision-hash': 'web-1' }, state: crashing(1) });
    const first = async (spec: object, age?: number) =>
      (await look(new Objects([workload('StatefulSet', { spec, age, status: { updateRevision: 'web-2' } }), old])))
        .causes[0];
    expect(isDue(await first({ minReadySeconds: 120 }, 100), NOW)).toBe(false);
    expect((await first({})).holdMs).toBeUndefined();
    expect((await first({ updateStrategy: { type: 'OnDelete' } })).holdMs).toBeGreaterThan(0);
  });

  const replicaSet = (uid: string, revision: string, owner = 'web') => ({
    ...pod({ name: uid, owner, metadata: { annotations: { 'deployment.kubernetes.io/revision': revision } } }),
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
  });
  const deployment = [
    workload('Deployment'),
    replicaSet('old', '9'),
    replicaSet('new', '10'),
    replicaSet('other', '11', 'other'),
  ];

  test('a broken pod does not count while its fix is starting', async () => {
    const broken = ['old', 'other'].map((owner) => pod({ name: owner, owner, state: crashing(1) }));
    expect(await causeOf(...deployment, ...broken, creating({ owner: 'new' }))).toBe('starting');
    expect(await causeOf(...deployment, ...broken, pod({ owner: 'new', state: crashing(2) }))).toContain('exit code 2');
  });

  test('a broken pod that holds up its own replacement is named', async () => {
    const broken = pod({ labels: { 'controller-revision-hash': 'web-1' }, state: crashing(1) });
    const status = { updateRevision: 'web-2' };
    expect(await causeOf(workload('StatefulSet', { status, age: 5 }), broken)).toBe('starting');
    expect(await causeOf(workload('StatefulSet', { status }), broken)).toMatch(
      /exit code 1\. The pod is of an earlier revision, and blocks the update\. .*Parallel\.$/,
    );
    for (const spec of [{ podManagementPolicy: 'Parallel' }, { updateStrategy: { type: 'OnDelete' } }])
      expect(await causeOf(workload('StatefulSet', { status, spec }), broken)).toMatch(/an earlier revision\.$/);
  });

  test('a custom kind with a selector is looked into as well', async () => {
    const rollout = { ...workload('Rollout'), apiVersion: 'example.com/v1' };
    expect(await causeOf(rollout, replicaSet('new', '1'), pod({ owner: 'new', state: crashing(2) }))).toContain(
      'exit code 2',
    );
  });
});

test('of the failed pods of a Job the last one counts, and only once the Job has failed', async () => {
  const attempts = [9, 7, 8].map((code) =>
    pod({
      name: `try-${code}`,
      age: 10 * code,
      spec: { restartPolicy: 'Never' },
      status: { phase: 'Failed' },
      state: { state: ended(code) },
    }),
  );
  expect(await causeOf(workload('Job'), ...attempts)).toBe('starting');
  const failed = workload('Job', { status: { conditions: [condition('Failed', 'True')] } });
  expect(await causeOf(failed, ...attempts)).toBe('ContainerFailed: Container app ended with exit code 7.');
});

test('pods that fail in different ways give one cause, whatever their order', async () => {
  const pods = [crashing(2), crashing(1), crashing(4), crashing(3), waiting('ContainerCreating')].map((state, index) =>
    pod({ name: `web-${index}`, state }),
  );
  expect([await causeIn(...pods), await causeIn(...pods.toReversed())]).toEqual(
    Array(2).fill(expect.stringContaining('exit code 1')),
  );
});

test('one broken pod among 5,000 is found once, and then checked by its name', async () => {
  const pods = Array.from({ length: 5000 }, (_, index) =>
    index === 4000 ? pod({ name: 'bad', state: crashing(1) }) : readyPod({ name: `web-${index}` }),
  );
  const kube = new Objects([workload('DaemonSet'), ...pods]);
  const { causes, culprit } = await look(kube);
  expect([causes[0].reason, kube.requests.splice(0).length]).toEqual(['CrashLoopBackOff', 1 + 17]);
  expect(await look(kube, { culprit })).toMatchObject({ causes, culprit, listed: 1 });
  expect(kube.requests).toEqual(['DaemonSet', 'Pod']);
});

test('a selector keeps its expressions, and an empty one selects nothing', () => {
  const matchExpressions = [
    { key: 'a', operator: 'In', values: ['x', 'y'] },
    { key: 'b', operator: 'DoesNotExist' },
  ];
  const selectors = [{ matchLabels: { c: 'z' }, matchExpressions }, { c: 'z' }, {}];
  expect(selectors.map((selector) => podSelectorOf(workload('ReplicaSet', { spec: { selector } })))).toEqual([
    'c=z,a in (x,y),!b',
    'c=z',
    undefined,
  ]);
});
