import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import type { Health } from '../api/protocol/report.js';
import { numberAt, objectsAt, stringAt, valueAt } from '../base/json.js';
import { findCondition, counter, isConditionTrue } from './status-fields.js';

type Rule = (live: Manifest) => Health;

const RULES = new Map<string, Rule>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
  ['Job.batch', job],
  ['Pod', pod],
  ['Service', (live) => healthyIf(stringAt(live, 'spec', 'type') !== 'LoadBalancer' || hasAddress(live))],
  ['Ingress.networking.k8s.io', (live) => healthyIf(hasAddress(live))],
  ['PersistentVolumeClaim', (live) => healthyIf(phaseOf(live) === 'Bound' || awaitsConsumer(live))],
  ['PersistentVolume', (live) => healthyIf(phaseOf(live) !== 'Failed')],
  ['PodDisruptionBudget.policy', disruptionBudget],
  ['CustomResourceDefinition.apiextensions.k8s.io', customResourceDefinition],
  ['APIService.apiregistration.k8s.io', apiService],
]);

export function health(live: Manifest): Health {
  const groupKind = groupKindOf(live);
  // An object that is being deleted is unhealthy. The exception is a completed Job, which may just have reached its
  // `ttlSecondsAfterFinished`. Calling that Job unhealthy could trigger failover.
  const succeeded = groupKind === 'Job.batch' && job(live) === 'Healthy';
  if (stringAt(live, 'metadata', 'deletionTimestamp') && !succeeded) return 'Unhealthy';
  return (RULES.get(groupKind) ?? byConventions)(live);
}

function deployment(live: Manifest): Health {
  const wanted = wantedReplicas(live);
  const updated = counter(live.status, 'updatedReplicas');
  const available = counter(live.status, 'availableReplicas');
  if (!isCurrent(live) || available < wanted) return 'Unhealthy';
  // `availableReplicas` includes pods of the old revision. Until those are gone, they could hide new pods that never
  // start.
  const rolledOut = updated >= wanted && counter(live.status, 'replicas') <= updated;
  if (!rolledOut && valueAt(live, 'spec', 'paused') === true) return 'Unknown';
  return healthyIf(rolledOut && available >= updated);
}

function statefulSet(live: Manifest): Health {
  const wanted = wantedReplicas(live);
  const partition = counter(valueAt(live, 'spec', 'updateStrategy', 'rollingUpdate'), 'partition');
  const updated = counter(live.status, 'updatedReplicas');
  return healthyIf(
    isCurrent(live) &&
      (updatesOnDelete(live) || updated >= wanted - partition) &&
      counter(live.status, 'availableReplicas') >= Math.max(wanted, updated),
  );
}

function daemonSet(live: Manifest): Health {
  const wanted = counter(live.status, 'desiredNumberScheduled');
  const updated = counter(live.status, 'updatedNumberScheduled');
  return healthyIf(
    isCurrent(live) &&
      (updatesOnDelete(live) || updated >= wanted) &&
      counter(live.status, 'numberAvailable') >= Math.max(wanted, updated),
  );
}

function replicaSet(live: Manifest): Health {
  return healthyIf(isCurrent(live) && counter(live.status, 'availableReplicas') >= wantedReplicas(live));
}

function job({ status }: Manifest): Health {
  if (isConditionTrue(status, 'Failed')) return 'Unhealthy';
  return isConditionTrue(status, 'Complete') ? 'Healthy' : 'Unknown';
}

function pod(live: Manifest): Health {
  return healthyIf(
    phaseOf(live) === 'Succeeded' || (phaseOf(live) === 'Running' && isConditionTrue(live.status, 'Ready')),
  );
}

function disruptionBudget(live: Manifest): Health {
  // Until the controller has observed this generation, both counters may be 0, which would look healthy.
  if (!isCurrent(live)) return 'Unknown';
  return healthyIf(counter(live.status, 'currentHealthy') >= counter(live.status, 'desiredHealthy'));
}

function customResourceDefinition({ status }: Manifest): Health {
  if (isConditionTrue(status, 'Established')) return 'Healthy';
  return findCondition(status, 'NamesAccepted')?.status === 'False' ? 'Unhealthy' : 'Unknown';
}

function apiService({ status }: Manifest): Health {
  return findCondition(status, 'Available') ? healthyIf(isConditionTrue(status, 'Available')) : 'Unknown';
}

/**
 * Health for a kind without a rule of its own, from `observedGeneration` and the Ready, Stalled and Reconciling
 * conditions, as the kstatus library of cli-utils reads them. An object that kstatus calls "in progress" is Unknown
 * here, unless it has Ready=False or Stalled=True.
 */
function byConventions(live: Manifest): Health {
  const { status } = live;
  const ready = findCondition(status, 'Ready');
  if (isBehind(status, live) || isBehind(ready, live)) return 'Unknown';
  if (isConditionTrue(status, 'Stalled') || ready?.status === 'False') return 'Unhealthy';
  return isConditionTrue(status, 'Reconciling') || (ready && ready.status !== 'True') ? 'Unknown' : 'Healthy';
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

function isCurrent(live: Manifest): boolean {
  return counter(live.status, 'observedGeneration') === counter(live.metadata, 'generation');
}

/**
 * Whether a status or a condition has an `observedGeneration` other than the object's generation. Some controllers
 * write that number as a string.
 */
function isBehind(statusOrCondition: unknown, live: Manifest): boolean {
  const text = stringAt(statusOrCondition, 'observedGeneration') ?? '';
  const observed = /^\d+$/.test(text) ? Number(text) : numberAt(statusOrCondition, 'observedGeneration');
  const generation = numberAt(live, 'metadata', 'generation');
  return observed !== undefined && generation !== undefined && observed !== generation;
}

function hasAddress(live: Manifest): boolean {
  return objectsAt(live, 'status', 'loadBalancer', 'ingress').some(
    (entry) => stringAt(entry, 'ip') || stringAt(entry, 'hostname'),
  );
}

function updatesOnDelete(live: Manifest): boolean {
  return stringAt(live, 'spec', 'updateStrategy', 'type') === 'OnDelete';
}

function wantedReplicas(live: Manifest): number {
  return numberAt(live, 'spec', 'replicas') ?? 1;
}

function phaseOf(live: Manifest): string | undefined {
  return stringAt(live, 'status', 'phase');
}

function healthyIf(healthy: boolean): Health {
  return healthy ? 'Healthy' : 'Unhealthy';
}
