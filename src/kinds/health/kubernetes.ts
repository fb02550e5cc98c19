// The health of Kubernetes' own kinds. Workloads are in workloads.ts.
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { counter, findCondition, isConditionTrue } from '../status-fields.js';
import { autoscaler } from './autoscaler.js';
import { HEALTHY, STALE, describeCondition, unhealthy, unknown } from './verdicts.js';
import { daemonSet, deployment, isCurrent, job, pod, replicaSet, statefulSet } from './workloads.js';

export const KUBERNETES_RULES = new Map<string, (live: Manifest) => HealthVerdict>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
  ['Job.batch', job],
  ['Pod', pod],
  ['Service', service],
  ['Ingress.networking.k8s.io', ingress],
  ['PersistentVolumeClaim', claim],
  ['PersistentVolume', volume],
  ['PodDisruptionBudget.policy', disruptionBudget],
  ['HorizontalPodAutoscaler.autoscaling', autoscaler],
  ['CustomResourceDefinition.apiextensions.k8s.io', customResourceDefinition],
  ['APIService.apiregistration.k8s.io', apiService],
]);

function service(live: Manifest): HealthVerdict {
  if (stringAt(live, 'spec', 'type') !== 'LoadBalancer' || hasAddress(live)) return HEALTHY;
  return unhealthy('NoAddress', 'The load balancer has no address. Check that the cluster can provide one.');
}

function ingress(live: Manifest): HealthVerdict {
  if (hasAddress(live)) return HEALTHY;
  return unhealthy('NoAddress', 'No ingress controller has published an address. Check ingressClassName.');
}

function claim(live: Manifest): HealthVerdict {
  if (phaseOf(live) === 'Bound' || awaitsConsumer(live)) return HEALTHY;
  if (phaseOf(live) === 'Lost') return unhealthy('ClaimNotBound', 'The volume that the claim was bound to is gone.');
  return unhealthy('ClaimNotBound', 'The claim is not bound to a volume. Check its StorageClass and the provisioner.');
}

function volume(live: Manifest): HealthVerdict {
  return phaseOf(live) === 'Failed' ? unhealthy('NotReady', 'The volume could not be reclaimed.') : HEALTHY;
}

function disruptionBudget(live: Manifest): HealthVerdict {
  // Until the controller has observed this generation, both counters may be 0, which would look healthy.
  if (!isCurrent(live)) return STALE;
  if (counter(live.status, 'currentHealthy') >= counter(live.status, 'desiredHealthy')) return HEALTHY;
  return unhealthy('BudgetNotMet', 'Fewer pods are healthy than the budget asks for.');
}

function customResourceDefinition({ status }: Manifest): HealthVerdict {
  if (isConditionTrue(status, 'Established')) return HEALTHY;
  const names = findCondition(status, 'NamesAccepted');
  if (names?.status === 'False') return unhealthy('NotReady', describeCondition(names));
  return unknown('Reconciling', 'The API server does not serve the kind yet.');
}

function apiService({ status }: Manifest): HealthVerdict {
  const available = findCondition(status, 'Available');
  if (!available) return unknown('Reconciling', 'The API server has not checked the service yet.');
  return available.status === 'True' ? HEALTHY : unhealthy('NotReady', describeCondition(available));
}

/**
 * Whether a Pending claim is only waiting for its first pod, as with a WaitForFirstConsumer storage class. Once a pod
 * needs the claim, it is annotated with a node and a provisioner. A claim whose class does not exist looks the same,
 * and that error shows in the health of the workload that mounts it.
 */
function awaitsConsumer(claim: Manifest): boolean {
  const started = [
    'volume.kubernetes.io/selected-node',
    'volume.kubernetes.io/storage-provisioner',
    'volume.beta.kubernetes.io/storage-provisioner',
  ].some((annotation) => stringAt(claim, 'metadata', 'annotations', annotation));
  return (
    phaseOf(claim) === 'Pending' &&
    Boolean(stringAt(claim, 'spec', 'storageClassName')) &&
    !stringAt(claim, 'spec', 'volumeName') &&
    !started
  );
}

function hasAddress(live: Manifest): boolean {
  return objectsAt(live, 'status', 'loadBalancer', 'ingress').some(
    (entry) => stringAt(entry, 'ip') || stringAt(entry, 'hostname'),
  );
}

function phaseOf(live: Manifest): string | undefined {
  return stringAt(live, 'status', 'phase');
}
