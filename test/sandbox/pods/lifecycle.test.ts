import { describe, expect, test } from 'vitest';
import { EventRecorder } from '../../../src/sandbox/pods/event-recorder.js';
import { PodLifecycle } from '../../../src/sandbox/pods/lifecycle.js';
import { podStatus } from '../../../src/sandbox/pods/pod-status.js';

const START = Date.UTC(2030, 0, 1);
const HTTP = { httpGet: { port: 80 } };

/** A pod on a node with a clock that the test moves. `objects` has keys such as `Secret/db`. */
function podWith(script, container = {}, spec = {}) {
  const annotations = Object.fromEntries(Object.entries(script).map(([k, v]) => [`sandbox.gitmada.io/${k}`, v]));
  const object = {
    metadata: { name: 'web-1', namespace: 'shop', uid: '0a1b', annotations },
    spec: { nodeName: 'node-1', containers: [{ name: 'main', image: 'app:1', ...container }], ...spec },
  };
  const lifecycle = new PodLifecycle(object, START);
  let now = START;
  const pod = {
    object,
    lifecycle,
    objects: {},
    events: [],
    /** Each change, as kubectl would show it: seconds, phase, readiness, then each container's state and restarts. */
    lines: [],
    status: () => podStatus(lifecycle),
    condition: (type) => pod.status().conditions.find((each) => each.type === type),
    runUntil(seconds) {
      for (const end = START + seconds * 1000; ;) {
        const { events, wakeAt } = lifecycle.sync(object, now, ({ kind, name }) => pod.objects[`${kind}/${name}`]);
        pod.events.push(...events.map(({ type, reason, message }) => `${type} ${reason}: ${message}`));
        const line = summarize(pod.status());
        if (!pod.lines.at(-1)?.endsWith(`s ${line}`)) pod.lines.push(`${(now - START) / 1000}s ${line}`);
        expect(wakeAt).toBeGreaterThan(now);
        now = Math.min(wakeAt, end);
        if (wakeAt > end) return pod;
      }
    },
  };
  return pod;
}

function summarize({ phase, conditions, initContainerStatuses, containerStatuses }) {
  const states = [...initContainerStatuses, ...containerStatuses].map(({ state, restartCount }) => {
    const exit = state.terminated && `${state.terminated.reason}:${state.terminated.exitCode}`;
    return `${state.waiting?.reason ?? exit ?? 'running'}/${restartCount}`;
  });
  const isReady = conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
  return `${phase} ${isReady ? 'ready' : 'unready'} ${states.join(' ')}`;
}

describe('crashes', () => {
  test('the first restart is at once, later ones back off, and the pod is ready in between', () => {
    const pod = podWith({ behavior: 'crash', 'exit-code': '3' }).runUntil(20);
    expect(pod.lines).toEqual([
      '0s Running ready running/0',
      '1s Running unready Error:3/0',
      '2s Running ready running/1',
      '3s Running unready Error:3/1',
      '4s Running unready CrashLoopBackOff/1',
      '13s Running ready running/2',
      '14s Running unready Error:3/2',
      '15s Running unready CrashLoopBackOff/2',
    ]);
    expect(pod.status().containerStatuses[0]).toMatchObject({
      state: { waiting: { message: 'back-off 20s restarting failed container=main pod=web-1_shop(0a1b)' } },
      lastState: { terminated: { exitCode: 3, reason: 'Error', finishedAt: '2030-01-01T00:00:14Z' } },
    });
    expect(pod.condition('Ready')).toMatchObject({
      reason: 'ContainersNotReady',
      message: 'containers with unready status: [main]',
      lastTransitionTime: '2030-01-01T00:00:14Z',
    });
    expect(pod.events).toEqual(
      Array(2).fill('Warning BackOff: Back-off restarting failed container main in pod web-1_shop(0a1b)'),
    );
    expect(pod.runUntil(3000).status().containerStatuses[0].state.waiting.message).toMatch(/^back-off 5m0s /);
    expect(pod.lifecycle.outcome).toBeUndefined();
  });

  test('a container with a readiness probe is never ready between crashes', () => {
    const { lines } = podWith({ behavior: 'oom' }, { readinessProbe: HTTP }).runUntil(60);
    expect(lines.filter((line) => line.includes(' ready'))).toEqual([]);
    expect(lines).toContain('1s Running unready OOMKilled:137/0');
  });

  test.each([
    ['crash', 'Never', '1s Failed unready Error:1/0'],
    ['oom', 'Never', '1s Failed unready OOMKilled:137/0'],
    ['crash', 'OnFailure', '4s Running unready CrashLoopBackOff/1'],
    ['fail', 'OnFailure', '1s Failed unready Error:1/0'],
    ['succeed', 'OnFailure', '1s Succeeded unready Completed:0/0'],
  ])('%s under %s', (behavior, restartPolicy, last) => {
    expect(podWith({ behavior }, {}, { restartPolicy }).runUntil(10).lines.at(-1)).toBe(last);
  });

  test('"fail" stays in CrashLoopBackOff, and its run has one outcome', () => {
    const pod = podWith({ behavior: 'fail' }).runUntil(40);
    expect(pod.lines).toEqual([
      '0s Running ready running/0',
      '1s Running unready CrashLoopBackOff/1',
      '11s Running unready CrashLoopBackOff/2',
      '31s Running unready CrashLoopBackOff/3',
    ]);
    expect(pod.lifecycle.outcome).toBe('Failed');
  });

  test('a crashing pod recovers at its next restart once its annotation changes', () => {
    const pod = podWith({ behavior: 'crash' }).runUntil(5);
    pod.object.metadata.annotations = {};
    expect(pod.runUntil(100).lines.at(-1)).toBe('13s Running ready running/2');
    expect(pod.status().containerStatuses[0].lastState.terminated.exitCode).toBe(1);
  });
});

describe('several containers', () => {
  const initContainers = [
    { name: 'proxy', image: 'proxy:1', restartPolicy: 'Always' },
    { name: 'migrate', image: 'app:1' },
  ];

  test.each([
    ['Always', '4s Pending unready running/0 CrashLoopBackOff/1 PodInitializing/0'],
    ['Never', '1s Failed unready Error:143/0 Error:1/0 ContainerStatusUnknown:137/0'],
  ])('a crashing init container under %s keeps the others from starting', (restartPolicy, last) => {
    const pod = podWith({ behavior: 'crash', container: 'migrate' }, {}, { initContainers, restartPolicy });
    expect(pod.runUntil(10).lines.at(-1)).toBe(last);
    expect(pod.condition('Initialized')).toMatchObject({ status: 'False', reason: 'ContainersNotInitialized' });
    expect(pod.lifecycle.hasStarted).toBe(false);
  });

  test('a sidecar ends with the main container, and does not fail the pod', () => {
    expect(podWith({}, {}, { initContainers, restartPolicy: 'Never' }).runUntil(10).lines).toEqual([
      '0s Running ready running/0 Completed:0/0 running/0',
      '1s Succeeded unready Error:143/0 Completed:0/0 Completed:0/0',
    ]);
  });

  test('a crashing sidecar leaves the main container running', () => {
    const pod = podWith({ behavior: 'oom', container: 'proxy' }, {}, { initContainers }).runUntil(10);
    expect(pod.lines.at(-1)).toBe('4s Running unready CrashLoopBackOff/1 Completed:0/0 running/0');
    expect(pod.condition('Initialized').status).toBe('True');
  });
});

describe('images', () => {
  test('a missing image alternates between ErrImagePull and ImagePullBackOff, until it is corrected', () => {
    const pod = podWith({}, { image: 'nginx:1.28-missing' }).runUntil(5);
    const full = 'docker.io/library/nginx:1.28-missing';
    const error = `rpc error: code = NotFound desc = failed to pull and unpack image "${full}": failed to resolve reference "${full}": ${full}: not found`;
    expect(pod.events).toEqual([
      'Normal Pulling: Pulling image "nginx:1.28-missing"',
      `Warning Failed: Failed to pull image "nginx:1.28-missing": ${error}`,
      'Warning Failed: Error: ErrImagePull',
      'Normal BackOff: Back-off pulling image "nginx:1.28-missing"',
      'Warning Failed: Error: ImagePullBackOff',
    ]);
    expect(pod.status().containerStatuses[0].state.waiting.message).toBe(
      `Back-off pulling image "nginx:1.28-missing": ErrImagePull: ${error}`,
    );
    pod.runUntil(15).object.spec.containers = [{ name: 'main', image: 'nginx:1.28' }];
    expect(pod.runUntil(16).lines).toEqual([
      '0s Pending unready ErrImagePull/0',
      '1s Pending unready ImagePullBackOff/0',
      '10s Pending unready ErrImagePull/0',
      '11s Pending unready ImagePullBackOff/0',
      '15s Running ready running/0',
    ]);
  });

  test.each([
    [{}, { image: 'r.io:5000/web:missing@sha256:ab' }, 'ErrImagePull'],
    [{ behavior: 'fail-pull' }, {}, 'ErrImagePull'],
    [{ behavior: 'fail-pull' }, { imagePullPolicy: 'Never' }, 'ErrImageNeverPull'],
    [{}, { image: 'example.invalid/a:1' }, 'running'],
    [{}, { image: 'missing/missing' }, 'running'],
    [{}, { image: 'app:dismissing' }, 'running'],
  ])('%o with %o is %s', (script, container, state) => {
    expect(podWith(script, container).runUntil(0).lines[0]).toContain(` ${state}/0`);
  });
});

describe('probes', () => {
  test('a failing readiness probe repeats, and kills nothing', () => {
    const readinessProbe = { tcpSocket: { port: 'http' }, initialDelaySeconds: 5, periodSeconds: 2 };
    const ports = [{ name: 'http', containerPort: 8080 }];
    const pod = podWith({ behavior: 'fail-readiness' }, { readinessProbe, ports }).runUntil(12);
    expect(pod.lines).toEqual(['0s Running unready running/0']);
    expect(pod.events).toEqual(
      Array(4).fill(
        'Warning Unhealthy: Readiness probe failed: dial tcp 10.244.0.10:8080: connect: connection refused',
      ),
    );
  });

  test.each([
    ['Liveness', 'ready'],
    ['Startup', 'unready'],
  ])('%s probes kill the container at their threshold', (type, readiness) => {
    const name = type.toLowerCase();
    const pod = podWith({ behavior: `fail-${name}` }, { [`${name}Probe`]: HTTP }).runUntil(20);
    expect(pod.events).toEqual([
      ...Array(3).fill(`Warning Unhealthy: ${type} probe failed: HTTP probe failed with statuscode: 503`),
      `Normal Killing: Container main failed ${name} probe, will be restarted`,
    ]);
    expect(pod.runUntil(45).lines).toEqual([
      `0s Running ${readiness} running/0`,
      '20s Running unready Error:143/0',
      `21s Running ${readiness} running/1`,
      '41s Running unready Error:143/1',
      '42s Running unready CrashLoopBackOff/1',
    ]);
  });
});

describe('ConfigMaps and Secrets', () => {
  const objects = { 'ConfigMap/app': { data: { a: '' }, binaryData: { b: '' } }, 'Secret/db': { data: { a: '' } } };
  const fromKey = (field, name, key, optional?) => ({ env: [{ valueFrom: { [field]: { name, key, optional } } }] });
  const items = (key) => [{ key, path: 'file' }];

  test.each([
    [{ envFrom: [{ configMapRef: { name: 'none' } }] }, 'configmap "none" not found'],
    [{ envFrom: [{ secretRef: { name: 'none' } }] }, 'secret "none" not found'],
    [fromKey('secretKeyRef', 'db', 'constructor'), "couldn't find key constructor in Secret shop/db"],
    [fromKey('configMapKeyRef', 'app', 'b'), "couldn't find key b in ConfigMap shop/app"],
    [fromKey('configMapKeyRef', 'app', 'a'), undefined],
    [fromKey('secretKeyRef', 'db', 'b', true), undefined],
    [{ envFrom: [{ secretRef: { name: 'none', optional: true } }] }, undefined],
  ])('the environment %j', (container, message) => {
    const pod = Object.assign(podWith({}, container), { objects }).runUntil(0);
    const waiting = message && { reason: 'CreateContainerConfigError', message };
    expect(pod.status().containerStatuses[0].state.waiting).toEqual(waiting);
    expect(pod.events).toEqual(message ? [`Warning Failed: Error: ${message}`] : []);
  });

  test.each([
    [{ secret: { secretName: 'none' } }, 'secret "none" not found'],
    [{ secret: { secretName: 'db', items: items('b') } }, 'references non-existent secret key: b'],
    [{ configMap: { name: 'app', items: items('c') } }, 'configmap references non-existent config key: c'],
    [
      { projected: { sources: [{ secret: { name: 'x' } }, { configMap: { name: 'y' } }] } },
      '[secret "x" not found, configmap "y" not found]',
    ],
    [{ configMap: { name: 'app', items: items('b') } }, undefined],
    [{ configMap: { name: 'none', optional: true } }, undefined],
    [{ name: 'unused', configMap: { name: 'none' } }, undefined],
  ])('the volume %j', (volume, error) => {
    const made = podWith({}, { volumeMounts: [{ name: 'files' }] }, { volumes: [{ name: 'files', ...volume }] });
    const pod = Object.assign(made, { objects }).runUntil(0);
    expect(pod.lines).toEqual([error ? '0s Pending unready ContainerCreating/0' : '0s Running ready running/0']);
    const event = `Warning FailedMount: MountVolume.SetUp failed for volume "files" : ${error}`;
    expect(pod.events).toEqual(error ? [event] : []);
  });
});

test('a pod fails at its deadline, even if it never started', () => {
  const pod = podWith({ behavior: 'fail-pull' }, {}, { activeDeadlineSeconds: 5 }).runUntil(60);
  const message = 'Pod was active on the node longer than the specified deadline';
  expect(pod.lines.at(-1)).toBe('5s Failed unready ContainerStatusUnknown:137/0');
  expect(pod.status()).toMatchObject({ reason: 'DeadlineExceeded', message });
  expect(pod.events.at(-1)).toBe(`Normal DeadlineExceeded: ${message}`);
});

test.each([
  [{ behavior: 'crsh' }, /^sandbox.gitmada.io\/behavior must be one of run, .*, crash, .*, not "crsh"\.$/],
  [{ after: 'soon' }, /after must be a duration/],
  [{ 'back-off': '0s' }, /back-off must be a duration of at least 100ms, not "0s"/],
  [{ 'exit-code': '256' }, /exit-code must be a whole number from 0 to 255, not "256"/],
  [{ container: 'mian' }, /container must be one of main, not "mian"/],
  [{ behavior: 'fail-liveness' }, /the container has no livenessProbe\. Add one/],
])('the wrong annotation %o is named in the status and in one Event', (script, message) => {
  const pod = podWith(script).runUntil(1).runUntil(2);
  const { waiting } = pod.status().containerStatuses[0].state;
  expect(waiting).toEqual({ reason: 'CreateContainerConfigError', message: expect.stringMatching(message) });
  expect(pod.events).toEqual([`Warning Failed: Error: ${waiting.message}`]);
});

test('a repeated Event is counted, and is written once in five minutes after a burst of 25', async () => {
  const writes = [];
  const request = async (method, _path, { count }) => ({ status: 200, body: writes.push(`${method} ${count}`) });
  const recorder = new EventRecorder({ request });
  const event = { type: 'Warning', reason: 'Unhealthy', message: 'Readiness probe failed: ' };
  for (let second = 0; second < 400; second++) await recorder.record(podWith({}).object, event, START + second * 1000);
  expect([...writes.slice(0, 2), ...writes.slice(24)]).toEqual(['POST 1', 'PATCH 2', 'PATCH 25', 'PATCH 301']);
});
