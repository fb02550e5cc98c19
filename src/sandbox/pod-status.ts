import { parseDuration } from '../base/duration.js';
import { type JsonObject, objectsAt, stringAt } from '../base/json.js';

const BEHAVIOR = 'sandbox.gitmada.io/behavior';
const AFTER = 'sandbox.gitmada.io/after';
const ON_STOP = 'sandbox.gitmada.io/on-stop';
const BEHAVIORS = ['run', 'succeed', 'fail', 'hang', 'pending'] as const;

/** How the simulated kubelet runs a pod, according to the pod's `sandbox.gitmada.io` annotations. */
export interface PodBehavior {
  readonly behavior: (typeof BEHAVIORS)[number];
  /** How long a pod runs before it succeeds or fails. */
  readonly afterMs: number;
  /** Set if an annotation is invalid. The pod then stays Pending, with this text as its containers' waiting message. */
  readonly problem?: string;
}

export type PodOutcome = 'Succeeded' | 'Failed' | 'Killed';

/**
 * When the kubelet first saw a pod, and when its containers started and ended. The kubelet may not have reported these
 * times to the API server yet.
 */
export interface PodHistory {
  readonly seenAt: number;
  readonly startedAt?: number;
  readonly end?: { readonly how: PodOutcome; readonly at: number; readonly crashLoop: boolean };
}

const EXIT_CODES: Record<PodOutcome, number> = { Succeeded: 0, Failed: 1, Killed: 143 };

export function restartsAlways(pod: JsonObject): boolean {
  return (stringAt(pod, 'spec', 'restartPolicy') ?? 'Always') === 'Always';
}

/**
 * The outcome of a running pod that is deleted. An annotation can simulate a program that finishes its work on SIGTERM.
 */
export function outcomeOnStop(pod: JsonObject): PodOutcome {
  return stringAt(pod, 'metadata', 'annotations', ON_STOP) === 'succeed' ? 'Succeeded' : 'Killed';
}

export function behaviorOf(pod: JsonObject): PodBehavior {
  const written = stringAt(pod, 'metadata', 'annotations', BEHAVIOR) ?? (restartsAlways(pod) ? 'run' : 'succeed');
  const after = stringAt(pod, 'metadata', 'annotations', AFTER) ?? '1s';
  const behavior = BEHAVIORS.find((known) => known === written);
  const afterMs = parseDuration(after);
  if (behavior && afterMs !== undefined) return { behavior, afterMs };
  const problem = behavior
    ? `${AFTER} must be a duration such as 500ms or 1m30s, not "${after}".`
    : `${BEHAVIOR} must be one of ${BEHAVIORS.join(', ')}, not "${written}".`;
  return { behavior: 'pending', afterMs: 0, problem };
}

/**
 * The pod's status, as a strategic merge patch. The result does not depend on the current time, so the caller can skip
 * a patch that it has already sent.
 */
export function podStatus(pod: JsonObject, history: PodHistory): JsonObject {
  const requested = behaviorOf(pod);
  const { seenAt, startedAt, end } = history;
  const phase = phaseOf(history);
  const ready = startedAt !== undefined && !end && requested.behavior !== 'hang';
  const notReadyReason = { Succeeded: 'PodCompleted', Failed: 'PodFailed' }[phase] ?? 'ContainersNotReady';
  const readiness = {
    status: ready ? 'True' : 'False',
    reason: ready ? null : notReadyReason,
    lastTransitionTime: timestamp(end?.at ?? startedAt ?? seenAt),
  };
  const main = containerState(history, requested, ready);
  const initialized =
    startedAt === undefined
      ? main
      : containerState({ ...history, end: { how: 'Succeeded', at: startedAt, crashLoop: false } }, requested, true);
  const describe = (container: JsonObject, state: JsonObject): JsonObject => ({
    name: stringAt(container, 'name') ?? '',
    image: stringAt(container, 'image') ?? '',
    imageID: '',
    ...state,
  });
  return {
    phase,
    startTime: timestamp(seenAt),
    conditions: [
      { type: 'Initialized', status: 'True', lastTransitionTime: timestamp(seenAt) },
      { type: 'ContainersReady', ...readiness },
      { type: 'Ready', ...readiness },
    ],
    containerStatuses: objectsAt(pod, 'spec', 'containers').map((container) => describe(container, main)),
    // An init container with `restartPolicy: Always` is a sidecar, and runs as long as the main containers.
    initContainerStatuses: objectsAt(pod, 'spec', 'initContainers').map((container) =>
      describe(container, container.restartPolicy === 'Always' ? main : initialized),
    ),
  };
}

function phaseOf({ startedAt, end }: PodHistory): string {
  if (end && !end.crashLoop) return end.how === 'Succeeded' ? 'Succeeded' : 'Failed';
  return startedAt === undefined ? 'Pending' : 'Running';
}

function containerState({ startedAt, end }: PodHistory, { problem }: PodBehavior, ready: boolean): JsonObject {
  const stopped = { ready, started: false, restartCount: 0 };
  if (startedAt === undefined) {
    if (end) return { ...stopped, state: { terminated: { exitCode: 137, reason: 'ContainerStatusUnknown' } } };
    const waiting = { reason: problem ? 'CreateContainerConfigError' : 'ContainerCreating', message: problem ?? '' };
    return { ...stopped, state: { waiting } };
  }
  if (!end) return { ...stopped, started: true, state: { running: { startedAt: timestamp(startedAt) } } };
  const terminated = {
    exitCode: EXIT_CODES[end.how],
    reason: end.how === 'Succeeded' ? 'Completed' : 'Error',
    startedAt: timestamp(startedAt),
    finishedAt: timestamp(end.at),
  };
  if (!end.crashLoop) return { ...stopped, state: { terminated } };
  return { ...stopped, restartCount: 1, state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState: { terminated } };
}

function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}
