// Tests the features that only the model has. test/contract tests the behaviour that it shares with a real cluster.
import { expect, test } from 'vitest';
import { JOBS } from '../../../src/kube/builtin-types.js';
import { configMap, deployment, job } from '../../support/manifests.js';
import { ModelCluster } from './cluster.js';

const metadata = { namespace: 'default' };
const BATCH = 'batch/Job/default/batch';

function setUp() {
  let ids = 0;
  const clock = { time: 0, now: () => clock.time };
  const cluster = new ModelCluster({ clock, newId: () => `uid-${++ids}` });
  const [writes, pods] = [[], []];
  cluster.onWrite((write) => writes.push(write));
  cluster.onPod(({ event }) => pods.push(event));
  return { cluster, clock, writes, pods };
}

test('tells who wrote what, but for dry runs', async () => {
  const { cluster, writes } = setUp();
  const address = { type: JOBS, namespace: 'default', name: 'batch' };
  const api = cluster.api('agent');
  await api.create(address, job('batch'), { fieldManager: 'a', dryRun: true });
  const created = await api.create(address, job('batch'), { fieldManager: 'a' });
  const deletion = { uid: created.metadata.uid, propagationPolicy: 'Background' };
  await api.delete(address, deletion);
  expect(writes).toEqual([
    { actor: 'agent', verb: 'create', key: BATCH, after: created },
    { actor: 'agent', verb: 'delete', key: BATCH, before: created, deletion },
  ]);
});

test('can create a pod after its Job was deleted, as a controller that lags does', () => {
  const { cluster } = setUp();
  cluster.apply('user', job('batch', { metadata: { ...metadata, finalizers: ['example.com/hold'] } }));
  const step = () => cluster.pending()[0].run();
  step();
  step();
  cluster.delete('user', BATCH, { propagationPolicy: 'Background' });
  expect(cluster.objects('Pod')).toHaveLength(0);
  cluster.settle();
  expect(cluster.runningPods()).toHaveLength(1);
});

test('says when a TTL runs out, and acts on it only then', () => {
  const { cluster, clock, pods } = setUp();
  cluster.apply('user', job('batch', { metadata, ttlSecondsAfterFinished: 60 }));
  cluster.settle();
  cluster.finishPod(cluster.runningPods()[0], 'Succeeded');
  cluster.settle();
  expect([cluster.nextDue(), cluster.pending()]).toEqual([60_000, []]);
  clock.time = 60_000;
  cluster.settle();
  expect([cluster.get(BATCH), cluster.objects('Pod'), pods]).toEqual([undefined, [], ['Started', 'Succeeded']]);
});

test('goes back to a backup, or to nothing, and breaks its watches', async () => {
  const { cluster, pods } = setUp();
  cluster.apply('user', job('batch', { metadata }));
  cluster.settle();
  const backup = cluster.snapshot();
  cluster.finishPod(cluster.runningPods()[0], 'Succeeded');
  cluster.apply('user', configMap('later', undefined, metadata));
  const next = cluster.api('agent').watch({ type: JOBS }, String(cluster.revision))[Symbol.asyncIterator]().next();
  cluster.restore(backup);
  await expect(next).rejects.toMatchObject({ status: 0 });
  expect([cluster.revision, cluster.objects('ConfigMap')]).toEqual([backup.revision, []]);
  cluster.wipe();
  expect(cluster.objects().map(({ kind }) => kind)).toEqual(['Namespace', 'Namespace', 'Node']);
  expect(pods).toEqual(['Started', 'Succeeded', 'Started', 'Killed']);
});

test('takes the replicas from a Deployment that is broken, until it is fixed', () => {
  const { cluster } = setUp();
  const available = () => (cluster.settle(), cluster.objects('Deployment.apps')[0].status.availableReplicas);
  cluster.apply('user', deployment('web', 2, { metadata }));
  expect(available()).toBe(2);
  const fix = cluster.breakDeployments(({ metadata }) => metadata.name === 'web');
  expect(available()).toBeUndefined();
  fix();
  expect(available()).toBe(2);
  cluster.setHealthy('apps/Deployment/default/web', false);
  expect(available()).toBeUndefined();
});
