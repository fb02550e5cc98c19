// The health of Kubernetes' own workloads. As in Karmada, one that is rolling out is `Unhealthy`, which application
// failover relies on. Only the reason tells a rollout from a failure.
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { numberAt, stringAt, valueAt } from '../../base/json.js';
import { stableMessage } from '../stable-message.js';
import { counter, findCondition, isConditionTrue } from '../status-fields.js';
import { HEALTHY, describeCondition, unhealthy, unknown } from './verdicts.js';

const ROLLING_OUT = unhealthy('RollingOut', 'Pods are being started or replaced.');
const NO_POD_READY = unhealthy('NoPodReady', 'No pod is ready.');
const PODS_NOT_READY = unhealthy('PodsNotReady', 'Some pods are not ready.');

export function deployment(live: Manifest): HealthVerdict {
  if (!isCurrent(live)) return ROLLING_OUT;
  const { status } = live;
  const wanted = wantedReplicas(live);
  const updated = counter(status, 'updatedReplicas');
  const available = counter(status, 'availableReplicas');
  // `availableReplicas` includes pods of the old revision. Until those are gone, they could hide new pods that never
  // start.
  const rolledOut = updated >= wanted && counter(status, 'replicas') <= updated;
  if (rolledOut && available >= updated) return HEALTHY;
  const isPaused = valueAt(live, 'spec', 'paused') === true;
  if (isPaused && !rolledOut && available >= wanted)
    return unknown('Paused', 'The update is paused. Remove spec.paused to finish it.');
  return deploymentFailure(live) ?? (!isPaused && isUpdating(live, rolledOut) ? ROLLING_OUT : shortOfPods(live));
}

function deploymentFailure(live: Manifest): HealthVerdict | undefined {
  const { status } = live;
  const refused = replicaFailure(status);
  if (findCondition(status, 'Progressing')?.reason !== 'ProgressDeadlineExceeded') return refused;
  // With Recreate, the condition is that of the previous update until the old pods are gone.
  const isRecreating = stringAt(live, 'spec', 'strategy', 'type') === 'Recreate' && !counter(status, 'updatedReplicas');
  if (isRecreating && !refused) return NO_POD_READY;
  const cause = refused ? ` ${refused.message}` : '';
  return unhealthy('ProgressDeadlineExceeded', `The update made no progress within its deadline.${cause}`);
}

/** The controller sets the reason NewReplicaSetAvailable when an update ends, and leaves it if pods fail later. */
function isUpdating({ status }: Manifest, rolledOut: boolean): boolean {
  const progressing = findCondition(status, 'Progressing');
  return !rolledOut || (progressing !== undefined && progressing.reason !== 'NewReplicaSetAvailable');
}

export function statefulSet(live: Manifest): HealthVerdict {
  if (!isCurrent(live)) return ROLLING_OUT;
  const { status } = live;
  const wanted = wantedReplicas(live);
  const partition = counter(valueAt(live, 'spec', 'updateStrategy', 'rollingUpdate'), 'partition');
  const updated = counter(status, 'updatedReplicas');
  if (!updatesOnDelete(live) && updated < wanted - partition) return ROLLING_OUT;
  if (counter(status, 'availableReplicas') >= Math.max(wanted, updated)) return HEALTHY;
  // `currentRevision` catches up once the last replaced pod is ready, which never happens behind a partition.
  const isReplacing =
    !updatesOnDelete(live) &&
    partition === 0 &&
    stringAt(status, 'currentRevision') !== stringAt(status, 'updateRevision');
  return isReplacing || counter(status, 'replicas') !== wanted ? ROLLING_OUT : shortOfPods(live);
}

export function daemonSet(live: Manifest): HealthVerdict {
  const { status } = live;
  const wanted = counter(status, 'desiredNumberScheduled');
  const updated = counter(status, 'updatedNumberScheduled');
  if (!isCurrent(live) || (!updatesOnDelete(live) && updated < wanted)) return ROLLING_OUT;
  if (counter(status, 'numberAvailable') >= Math.max(wanted, updated)) return HEALTHY;
  return byReadyPods(counter(status, 'numberReady'), wanted);
}

export function replicaSet(live: Manifest): HealthVerdict {
  if (!isCurrent(live)) return ROLLING_OUT;
  const { status } = live;
  const wanted = wantedReplicas(live);
  if (counter(status, 'availableReplicas') >= wanted) return HEALTHY;
  return replicaFailure(status) ?? (counter(status, 'replicas') < wanted ? ROLLING_OUT : shortOfPods(live));
}

export function job(live: Manifest): HealthVerdict {
  const failed = findCondition(live.status, 'Failed');
  if (failed?.status === 'True') {
    if (failed.reason === 'BackoffLimitExceeded')
      return unhealthy(failed.reason, 'The pods failed more often than backoffLimit allows.');
    if (failed.reason === 'DeadlineExceeded')
      return unhealthy(failed.reason, 'The Job ran for longer than activeDeadlineSeconds.');
    return unhealthy('JobFailed', describeCondition(failed));
  }
  if (isConditionTrue(live.status, 'Complete')) return HEALTHY;
  if (valueAt(live, 'spec', 'suspend') === true) return unknown('Paused', 'The Job is suspended.');
  return unknown('JobRunning', 'The Job has not finished yet.');
}

export function pod({ status }: Manifest): HealthVerdict {
  const phase = stringAt(status, 'phase');
  if (phase === 'Succeeded' || (phase === 'Running' && isConditionTrue(status, 'Ready'))) return HEALTHY;
  if (phase === undefined || phase === 'Pending') return unhealthy('RollingOut', 'The pod is starting.');
  if (phase !== 'Failed') return unhealthy('NoPodReady', 'The pod is not ready.');
  const reason = stringAt(status, 'reason');
  if (reason === 'DeadlineExceeded') return unhealthy(reason, 'The pod ran for longer than activeDeadlineSeconds.');
  return unhealthy('Degraded', stableMessage(`The pod has failed${reason ? ` (${reason})` : ''}.`));
}

export function isCurrent(live: Manifest): boolean {
  return counter(live.status, 'observedGeneration') === counter(live.metadata, 'generation');
}

function replicaFailure(status: unknown): HealthVerdict | undefined {
  const failure = findCondition(status, 'ReplicaFailure');
  if (failure?.status !== 'True') return undefined;
  const verb = failure.reason === 'FailedDelete' ? 'deleted' : 'created';
  const detail = stringAt(failure, 'message');
  return unhealthy('ReplicaFailure', stableMessage(`Pods cannot be ${verb}${detail ? `: ${detail}` : '.'}`));
}

function shortOfPods(live: Manifest): HealthVerdict {
  return byReadyPods(counter(live.status, 'readyReplicas'), wantedReplicas(live));
}

/** Pods that are ready and not yet available only wait for `minReadySeconds`. */
function byReadyPods(ready: number, wanted: number): HealthVerdict {
  if (ready >= wanted) return ROLLING_OUT;
  return ready === 0 ? NO_POD_READY : PODS_NOT_READY;
}

function updatesOnDelete(live: Manifest): boolean {
  return stringAt(live, 'spec', 'updateStrategy', 'type') === 'OnDelete';
}

function wantedReplicas(live: Manifest): number {
  return numberAt(live, 'spec', 'replicas') ?? 1;
}
