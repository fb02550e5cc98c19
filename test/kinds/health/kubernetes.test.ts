import { expect, test } from 'vitest';
import { builtinInterpreter } from '../../../src/kinds/builtin.js';
import { conditions, manifest } from '../manifests.js';
import { has, judged } from './objects.js';

const current = { observedGeneration: 2 };
const three = { replicas: 3 };
const pods = (replicas: number, updatedReplicas: number, availableReplicas: number) => ({
  ...current,
  replicas,
  updatedReplicas,
  availableReplicas,
});
const daemons = (updatedNumberScheduled: number, numberAvailable: number) => ({
  ...current,
  desiredNumberScheduled: 3,
  updatedNumberScheduled,
  numberAvailable,
});
const onDelete = { ...three, updateStrategy: { type: 'OnDelete' } };
const partitioned = { ...three, updateStrategy: { rollingUpdate: { partition: 2 } } };
const terminating = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const provisioning = { annotations: { 'volume.kubernetes.io/storage-provisioner': 'disk' } };
const pending = { phase: 'Pending' };

const cases: Record<string, [string, ...Parameters<typeof manifest>][]> = {
  Healthy: [
    ['rolled out', 'Deployment', three, pods(3, 3, 3)],
    ['scaled to zero', 'Deployment', { replicas: 0 }, current],
    ['updated down to its partition', 'StatefulSet', partitioned, pods(3, 1, 3)],
    ['updated on delete', 'StatefulSet', onDelete, pods(3, 0, 3)],
    ['updated on delete', 'DaemonSet', onDelete, daemons(0, 3)],
    ['available', 'ReplicaSet', three, pods(3, 0, 3)],
    ['complete', 'Job', {}, conditions({ Complete: 'True' })],
    ['complete and expiring', 'Job', {}, conditions({ Complete: 'True' }), terminating],
    ['ready', 'Pod', {}, { phase: 'Running', ...conditions({ Ready: 'True' }) }],
    ['finished', 'Pod', {}, { phase: 'Succeeded', ...conditions({ Ready: 'False' }) }],
    ['internal', 'Service'],
    ['reachable', 'Ingress', {}, { loadBalancer: { ingress: [{ hostname: 'lb' }] } }],
    ['bound', 'PersistentVolumeClaim', {}, { phase: 'Bound' }],
    ['waiting for a consumer', 'PersistentVolumeClaim', { storageClassName: 'disk' }, pending],
    ['met', 'PodDisruptionBudget', {}, { ...current, currentHealthy: 2, desiredHealthy: 2 }],
    ['established', 'CustomResourceDefinition', {}, conditions({ Established: 'True' })],
    ['there', 'ConfigMap'],
    ['never scheduled', 'CronJob', {}, {}],
  ],
  Unhealthy: [
    ['not yet observed', 'Deployment', three, { ...pods(3, 3, 3), observedGeneration: 1 }],
    ['short of pods', 'Deployment', three, pods(3, 3, 2)],
    ['served by its old pod only', 'Deployment', { replicas: 1 }, pods(2, 1, 1)],
    ['half updated', 'StatefulSet', three, pods(3, 1, 3)],
    ['short of its partition', 'StatefulSet', partitioned, pods(3, 0, 3)],
    ['down behind its partition', 'StatefulSet', partitioned, pods(3, 1, 2)],
    ['half updated', 'DaemonSet', {}, daemons(1, 3)],
    ['short of pods', 'DaemonSet', onDelete, daemons(0, 2)],
    ['failed', 'Job', {}, conditions({ Failed: 'True' })],
    ['not ready', 'Pod', {}, { phase: 'Running' }],
    ['without an address', 'Service', { type: 'LoadBalancer' }, { loadBalancer: { ingress: [{}] } }],
    ['stuck provisioning', 'PersistentVolumeClaim', { storageClassName: 'disk' }, pending, provisioning],
    ['without a class', 'PersistentVolumeClaim', {}, pending],
    ['failed', 'PersistentVolume', {}, { phase: 'Failed' }],
    ['not met', 'PodDisruptionBudget', {}, { ...current, desiredHealthy: 2 }],
    ['in conflict', 'CustomResourceDefinition', {}, conditions({ NamesAccepted: 'False' })],
    ['unavailable', 'APIService', {}, conditions({ Available: 'False' })],
    ['terminating', 'ConfigMap', {}, {}, terminating],
  ],
  Unknown: [
    ['paused half way', 'Deployment', { ...three, paused: true }, pods(3, 1, 3)],
    ['running', 'Job', {}, { active: 1, ...conditions({ Complete: 'False' }) }],
    ['new', 'PodDisruptionBudget'],
    ['new', 'CustomResourceDefinition'],
  ],
};

for (const [health, rows] of Object.entries(cases)) {
  test.each(rows)(`${health} when %s: %s`, (_, ...live) =>
    expect(builtinInterpreter.health(manifest(...live)).health).toBe(health),
  );
}

const ready = (readyReplicas: number) => ({ readyReplicas });
const finished = has('Progressing=True/NewReplicaSetAvailable');
const stuck = has('Progressing=False/ProgressDeadlineExceeded');
const recreate = { ...three, strategy: { type: 'Recreate' } };
const hpa = 'HorizontalPodAutoscaler';
const noRequests = {
  conditions: [
    { type: 'ScalingActive', status: 'False', reason: 'FailedGetResourceMetric', message: 'missing request for cpu' },
  ],
};

test.each<[string, ...Parameters<typeof manifest>]>([
  ['Unhealthy/RollingOut', 'Deployment', three, { ...pods(3, 3, 0), ...stuck, observedGeneration: 1 }],
  ['Unhealthy/RollingOut', 'Deployment', three, { ...pods(3, 3, 0), ...has('Progressing=True/ReplicaSetUpdated') }],
  ['Unhealthy/RollingOut', 'Deployment', three, { ...pods(2, 2, 2), ...finished }],
  ['Unhealthy/RollingOut', 'Deployment', three, { ...pods(3, 3, 2), ...ready(3), ...finished }],
  ['Unhealthy/NoPodReady', 'Deployment', three, { ...pods(3, 3, 0), ...finished }],
  ['Unhealthy/PodsNotReady', 'Deployment', three, { ...pods(3, 3, 2), ...ready(2), ...finished }],
  ['Unhealthy/ProgressDeadlineExceeded', 'Deployment', three, { ...pods(4, 1, 3), ...stuck }],
  ['Unhealthy/ProgressDeadlineExceeded', 'Deployment', recreate, { ...pods(3, 3, 0), ...stuck }],
  ['Unhealthy/NoPodReady', 'Deployment', recreate, { ...pods(3, 0, 0), ...stuck }],
  ['Unhealthy/ReplicaFailure', 'Deployment', three, { ...current, ...has('ReplicaFailure=True/FailedCreate') }],
  ['Unknown/Paused', 'Deployment', { ...three, paused: true }, pods(3, 1, 3)],
  ['Unhealthy/BeingDeleted', 'Deployment', three, pods(3, 3, 3), terminating],
  ['Unhealthy/RollingOut', 'StatefulSet', three, { ...pods(3, 3, 2), currentRevision: 'a', updateRevision: 'b' }],
  ['Unhealthy/PodsNotReady', 'StatefulSet', three, { ...pods(3, 3, 2), ...ready(2) }],
  ['Unhealthy/RollingOut', 'DaemonSet', {}, daemons(1, 3)],
  ['Unhealthy/NoPodReady', 'DaemonSet', {}, daemons(3, 0)],
  ['Unhealthy/BackoffLimitExceeded', 'Job', {}, has('Failed=True/BackoffLimitExceeded')],
  ['Unhealthy/DeadlineExceeded', 'Job', {}, has('Failed=True/DeadlineExceeded')],
  ['Unhealthy/JobFailed', 'Job', {}, has('Failed=True/PodFailurePolicy')],
  ['Unknown/JobRunning', 'Job', {}, { active: 1 }],
  ['Unknown/Paused', 'Job', { suspend: true }],
  ['Unhealthy/Degraded', 'Pod', {}, { phase: 'Failed', reason: 'Evicted' }],
  ['Unhealthy/NoAddress', 'Ingress'],
  ['Unhealthy/ClaimNotBound', 'PersistentVolumeClaim', {}, pending],
  ['Healthy', hpa, {}, has('AbleToScale=True', 'ScalingActive=True', 'ScalingLimited=True')],
  ['Healthy', hpa, {}, has('AbleToScale=True', 'ScalingActive=False/ScalingDisabled')],
  ['Healthy/NoStatus', hpa, {}, { desiredReplicas: 0 }],
  ['Healthy/NoMetrics', hpa, {}, has('AbleToScale=True', 'ScalingActive=False/FailedGetResourceMetric')],
  ['Unhealthy/Impaired', hpa, {}, has('AbleToScale=False/FailedGetScale')],
  ['Unhealthy/Impaired', hpa, {}, has('ScalingActive=False/AmbiguousSelector')],
  ['Unhealthy/Impaired', hpa, {}, noRequests],
])('%s: a %s with %j and %j', (verdict, ...live) => expect(judged(manifest(...live))).toBe(verdict));

test('an autoscaler in v1 has its conditions in an annotation', () => {
  const annotations = { 'autoscaling.alpha.kubernetes.io/conditions': JSON.stringify(noRequests.conditions) };
  expect(judged({ ...manifest(hpa, {}, {}, { annotations }), apiVersion: 'autoscaling/v1' })).toBe(
    'Unhealthy/Impaired',
  );
});
