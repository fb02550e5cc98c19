import { numberAt, objectsAt, type JsonObject } from '../base/json.js';

/** The counters that a cluster reports for each kind, and that are summed over the fleet. */
export const COUNTERS: ReadonlyMap<string, readonly string[]> = new Map([
  ['Deployment.apps', ['replicas', 'updatedReplicas', 'readyReplicas', 'availableReplicas', 'unavailableReplicas']],
  ['ReplicaSet.apps', ['replicas', 'readyReplicas', 'availableReplicas']],
  ['StatefulSet.apps', ['replicas', 'currentReplicas', 'updatedReplicas', 'readyReplicas', 'availableReplicas']],
  [
    'DaemonSet.apps',
    [
      'currentNumberScheduled',
      'desiredNumberScheduled',
      'updatedNumberScheduled',
      'numberReady',
      'numberAvailable',
      'numberUnavailable',
      'numberMisscheduled',
    ],
  ],
  ['Job.batch', ['active', 'succeeded', 'failed']],
  ['PodDisruptionBudget.policy', ['currentHealthy', 'desiredHealthy', 'expectedPods', 'disruptionsAllowed']],
  ['HorizontalPodAutoscaler.autoscaling', ['currentReplicas', 'desiredReplicas']],
]);

/**
 * Reads a counter from a status. Kubernetes omits a counter that is 0, so a missing or malformed value is read as 0.
 */
export function counter(status: unknown, name: string): number {
  const value = numberAt(status, name) ?? 0;
  return Number.isSafeInteger(value) && value > 0 ? value : 0;
}

export function findCondition(status: unknown, type: string): JsonObject | undefined {
  return objectsAt(status, 'conditions').find((condition) => condition.type === type);
}

export function isConditionTrue(status: unknown, type: string): boolean {
  return findCondition(status, type)?.status === 'True';
}
