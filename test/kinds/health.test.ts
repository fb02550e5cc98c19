import { expect, test } from 'vitest';
import { builtinInterpreter } from '../../src/kinds/builtin.js';
import { conditions, manifest } from './manifests.js';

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
    ['ready', 'Widget', {}, { ...current, ...conditions({ Ready: 'True', Stalled: 'False' }) }],
    ['using a hash for a generation', 'Widget', {}, { observedGeneration: '7f9c' }],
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
    ['stalled', 'Widget', {}, conditions({ Stalled: 'True' })],
    ['retrying', 'Widget', {}, conditions({ Ready: 'False', Reconciling: 'True' })],
  ],
  Unknown: [
    ['paused half way', 'Deployment', { ...three, paused: true }, pods(3, 1, 3)],
    ['running', 'Job', {}, { active: 1, ...conditions({ Complete: 'False' }) }],
    ['new', 'PodDisruptionBudget'],
    ['new', 'CustomResourceDefinition'],
    ['reconciling', 'Widget', {}, conditions({ Ready: 'True', Reconciling: 'True' })],
    ['unsure', 'Widget', {}, conditions({ Ready: 'Unknown' })],
    ['behind', 'Widget', {}, { observedGeneration: '1', ...conditions({ Ready: 'True' }) }],
    [
      'behind in its condition',
      'Widget',
      {},
      { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }] },
    ],
  ],
};

for (const [health, rows] of Object.entries(cases)) {
  test.each(rows)(`${health} when %s: %s`, (_, ...live) =>
    expect(builtinInterpreter.health(manifest(...live)).health).toBe(health),
  );
}
