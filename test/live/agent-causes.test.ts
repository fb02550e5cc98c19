// Real controllers and a real scheduler produce each cause. Only the kubelet is the sandbox's.
import { expect, it, vi } from 'vitest';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { statusRef } from '../../src/state/refs.js';
import { type AgentRig, CLUSTER, useCluster, work } from './agent-rig.js';

const rig = useCluster();
const until = (check: () => Promise<void>) => vi.waitFor(check, { timeout: 90_000, interval: 500 });

const acts = (behavior: string, more: object = {}) =>
  Object.fromEntries(
    Object.entries({ behavior, after: '300ms', 'back-off': '500ms', ...more }).map(([name, value]) => [
      `sandbox.gitmada.io/${name}`,
      value,
    ]),
  );
const probe = { httpGet: { path: '/healthz?token=hunter2', port: 8080 }, periodSeconds: 1, failureThreshold: 1 };

function template(name: string, { annotations = {}, container = {}, ...spec }: any = {}) {
  const containers = [{ name: 'app', image: 'app:1', ...container }];
  return { metadata: { labels: { app: name }, annotations }, spec: { containers, ...spec } };
}

function workload(r: AgentRig, kind: string, name: string, pod: object, { namespace = r.ns, ...spec }: any = {}) {
  const selector = { matchLabels: { app: name } };
  return r.object('apps/v1', kind, name, {
    metadata: { namespace },
    spec: { selector, template: template(name, pod), ...spec },
  });
}

function share(r: AgentRig, name: string, pod: object, spec: object = {}) {
  const job = r.job(name, { backoffLimit: 0, template: template(name, { restartPolicy: 'Never', ...pod }), ...spec });
  return work(job, { share: { id: name, job: name, phase: 'Open' } });
}

const cronJob = (r: AgentRig, name: string) =>
  r.object('batch/v1', 'CronJob', name, { spec: { schedule: '0 0 1 1 *', jobTemplate: { spec: r.job('').spec } } });

/** Does what the CronJob controller would, without the wait for a full minute. */
async function fire(r: AgentRig, name: string, pod: object) {
  const { uid } = (await r.get(cronJob(r, name))).metadata;
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'CronJob', name, uid, controller: true }];
  const spec = { backoffLimit: 0, template: template(name, { restartPolicy: 'Never', ...pod }) };
  await r.create(r.job(`${name}-31557600`, spec, { ownerReferences }));
}

/** Each workload, with the reason and message that it must get. */
function cases(r: AgentRig): [any, string, string][] {
  const deployment = (name: string, pod: object, spec?: object) => workload(r, 'Deployment', name, pod, spec);
  const tooBig = { container: { resources: { requests: { cpu: '500' } } } };
  const mounting = (volume: object) => ({
    volumes: [{ name: 'data', ...volume }],
    container: { volumeMounts: [{ name: 'data', mountPath: '/data' }] },
  });
  const claim = {
    accessModes: ['ReadWriteOnce'],
    storageClassName: 'absent',
    resources: { requests: { storage: '1Gi' } },
  };
  const noImage = 'Cannot pull the image app:missing. The image was not found.';
  const noRoom = 'No node can take a pod: Insufficient cpu.';
  const noAccount = 'ServiceAccount absent does not exist.';
  const backoff = 'The pods failed more often than backoffLimit allows.';
  return [
    [deployment('too-big', tooBig), 'Unschedulable', noRoom],
    [deployment('no-account', { serviceAccountName: 'absent' }), 'MissingServiceAccount', noAccount],
    [
      deployment('crashes', { annotations: acts('fail') }),
      'CrashLoopBackOff',
      'Container app keeps crashing with exit code 1.',
    ],
    [
      deployment('blinks', { annotations: acts('crash', { 'exit-code': '3' }) }, { replicas: 2 }),
      'CrashLoopBackOff',
      'Container app keeps crashing with exit code 3.',
    ],
    [
      deployment('init', {
        annotations: acts('crash', { container: 'setup', 'exit-code': '2' }),
        initContainers: [{ name: 'setup', image: 'app:1' }],
      }),
      'CrashLoopBackOff',
      'Init container setup keeps crashing with exit code 2.',
    ],
    [
      deployment('oom', { annotations: acts('oom'), container: { resources: { limits: { memory: '64Mi' } } } }),
      'OOMKilled',
      'Container app ran out of memory at its limit of 64Mi.',
    ],
    [workload(r, 'DaemonSet', 'no-image', { container: { image: 'app:missing' } }), 'ImagePullBackOff', noImage],
    [
      deployment('deadline', { container: { image: 'app:missing' } }, { progressDeadlineSeconds: 2 }),
      'ProgressDeadlineExceeded',
      `The update made no progress within its deadline. ${noImage}`,
    ],
    [
      deployment('unready', { annotations: acts('fail-readiness'), container: { readinessProbe: probe } }),
      'ProbeFailed',
      expect.stringContaining('Container app fails its readiness probe (GET /healthz on port 8080).'),
    ],
    [
      deployment('not-live', { annotations: acts('fail-liveness'), container: { livenessProbe: probe } }),
      'ProbeFailed',
      expect.stringContaining('Container app fails its liveness probe (GET /healthz on port 8080).'),
    ],
    [
      deployment('no-secret', { container: { envFrom: [{ secretRef: { name: 'db' } }] } }),
      'MissingSecret',
      'Secret db does not exist.',
    ],
    [
      workload(r, 'ReplicaSet', 'no-config', mounting({ configMap: { name: 'settings' } })),
      'MissingConfigMap',
      'ConfigMap settings does not exist.',
    ],
    [
      workload(r, 'StatefulSet', 'quota', {}, { namespace: `${r.ns}-quota` }),
      'QuotaExceeded',
      'ResourceQuota none has no room for the pods: pods.',
    ],
    [
      workload(r, 'DaemonSet', 'insecure', { hostNetwork: true }, { namespace: `${r.ns}-secure` }),
      'PodsRefused',
      'The pods cannot be created: violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true).',
    ],
    [
      workload(r, 'StatefulSet', 'db', {}, { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }] }),
      'UnboundClaim',
      'PersistentVolumeClaim data-db-* has no volume. StorageClass absent does not exist.',
    ],
    [
      deployment('no-claim', mounting({ persistentVolumeClaim: { claimName: 'data' } })),
      'UnboundClaim',
      'PersistentVolumeClaim data does not exist.',
    ],
    [
      r.object('v1', 'Pod', 'bare', template('bare', { annotations: acts('crash') })),
      'CrashLoopBackOff',
      'Container app keeps crashing with exit code 1.',
    ],
    [
      share(r, 'migrate', { annotations: acts('crash', { 'exit-code': '7' }) }, { ttlSecondsAfterFinished: 15 }),
      'BackoffLimitExceeded',
      `${backoff} Container app ended with exit code 7.`,
    ],
    [
      share(r, 'late', { container: { image: 'app:missing' } }, { activeDeadlineSeconds: 18 }),
      'DeadlineExceeded',
      `The Job ran for longer than activeDeadlineSeconds. ${noImage}`,
    ],
    [cronJob(r, 'backup'), 'LastRunFailed', `The last run failed. ${backoff} Container app ended with exit code 9.`],
    [cronJob(r, 'report'), 'LastRunStuck', `The last run got stuck. ${noImage}`],
    [share(r, 'stuck', tooBig), 'Unschedulable', noRoom],
    [share(r, 'refused', { serviceAccountName: 'absent' }), 'MissingServiceAccount', noAccount],
  ];
}

it('reports every cause, and pushes nothing while they last, even after a restart', { timeout: 180_000 }, async () => {
  const r = rig('causes');
  const all = cases(r);
  await r.create(r.namespace(`${r.ns}-quota`));
  const quota = r.object('v1', 'ResourceQuota', 'none', {
    metadata: { namespace: `${r.ns}-quota` },
    spec: { hard: { pods: '0' } },
  });
  await r.create(quota);
  await r.patch(quota, { status: { hard: { pods: '0' }, used: { pods: '0' } } }, '/status');
  const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
  await r.create({ ...r.namespace(), metadata: { name: `${r.ns}-secure`, labels } });
  await r.publish(
    all.map(([item]) => item),
    { settings: { heartbeatSeconds: 3 } },
  );

  const keys = all.map(([item]) => keyOfManifest(item.manifest ?? item));
  const expected = Object.fromEntries(all.map(([, reason, message], index) => [keys[index], { reason, message }]));
  const shown = async () => {
    const { works } = await r.report();
    return Object.fromEntries(
      keys.map((key) => [key, { reason: works.get(key)?.reason, message: works.get(key)?.message }]),
    );
  };
  const first = r.start({ intervalMs: 1000 });
  await until(() => fire(r, 'backup', { annotations: acts('crash', { 'exit-code': '9' }) }));
  await until(() => fire(r, 'report', { container: { image: 'app:missing' } }));
  await until(async () => expect(await shown()).toEqual(expected));
  await until(async () => expect(await r.get(r.job('migrate'))).toBeUndefined());
  expect(await r.reportOn(r.job('stuck'))).toMatchObject({ health: 'Unknown', share: { state: 'Claimed' } });
  expect(await r.reportOn(r.deployment('blinks'))).toMatchObject({ health: 'Unhealthy', wanted: 2 });

  // New pods have new names, and begin their back-offs again, so they are ready every second or so.
  const restarts = async () => {
    const pods = (await r.list('pods')).filter(({ metadata }) => metadata.labels.app === 'blinks');
    return Math.max(...pods.map(({ status }) => status.containerStatuses?.[0].restartCount ?? 0));
  };
  await r.member.kubectl(['-n', r.ns, 'delete', 'pods', '-l', 'app=blinks']);
  const seen = new Set<string>();
  const untilRestart = (count: number) =>
    until(async () => {
      seen.add(JSON.stringify(await shown()));
      expect(await restarts()).toBeGreaterThanOrEqual(count);
    });
  // The number of pods dips while they are replaced, which may take a push.
  await untilRestart(3);
  const before = await r.report();
  const tip = await r.tip(statusRef(CLUSTER));
  await untilRestart(4);
  await first.stop();
  const second = r.start({ intervalMs: 1000 });
  await untilRestart(5);
  expect(seen.size).toBe(1);
  await second.stop();
  expect(await r.once()).toEqual([]);
  expect(new Map((await r.report()).works)).toEqual(new Map(before.works));
  expect(await r.tip(statusRef(CLUSTER))).toBe(tip);

  // Without the status branch, one run finds the same again, but for what only the branch remembered.
  await r.setRef(statusRef(CLUSTER), undefined);
  await r.once();
  const lasting = keys.filter((key) => !/migrate|late|blinks|bare|oom|not-live/.test(key));
  expect(await shown()).toMatchObject(Object.fromEntries(lasting.map((key) => [key, expected[key]])));
});
