import type { JsonObject } from '../../base/json.js';
import { type Exit, SIGKILL_EXIT_CODE, type SimulatedContainer } from './container.js';
import { timestamp } from './kubelet-messages.js';
import { type PodLifecycle, isInitialized } from './lifecycle.js';

const NEVER_STARTED = {
  exitCode: SIGKILL_EXIT_CODE,
  reason: 'ContainerStatusUnknown',
  message: 'The container could not be located when the pod was terminated',
};

/**
 * The pod's status, as a strategic merge patch. The result does not depend on the current time, so the caller can skip
 * a patch that it has already sent.
 */
export function podStatus(pod: PodLifecycle): JsonObject {
  const main = pod.containers.filter(({ role }) => role === 'main');
  const init = pod.containers.filter(({ role }) => role !== 'main');
  const phase = phaseOf(pod, main);
  const creating = init.length > 0 ? 'PodInitializing' : 'ContainerCreating';
  return {
    phase,
    ...pod.failure,
    startTime: timestamp(pod.seenAt),
    conditions: conditionsOf(pod, phase, init),
    containerStatuses: main.map((container) => containerStatus(container, creating)),
    initContainerStatuses: init.map((container) => containerStatus(container, creating)),
  };
}

function phaseOf({ ended, failure }: PodLifecycle, main: readonly SimulatedContainer[]): string {
  if (ended) return !failure && main.every(({ exits }) => exits[0]?.exitCode === 0) ? 'Succeeded' : 'Failed';
  return main.every(({ runs }) => runs > 0) ? 'Running' : 'Pending';
}

function conditionsOf(pod: PodLifecycle, phase: string, init: readonly SimulatedContainer[]): JsonObject[] {
  const names = (containers: readonly SimulatedContainer[]): string => containers.map(({ name }) => name).join(' ');
  // A null removes the reason and message that an earlier patch set.
  const condition = (isTrue: boolean, since: number, whyNot: JsonObject = {}): JsonObject => ({
    status: isTrue ? 'True' : 'False',
    lastTransitionTime: timestamp(since),
    reason: null,
    message: null,
    ...(!isTrue && whyNot),
  });
  const unready = pod.containers.filter(({ role, ready }) => role !== 'init' && !ready);
  const readiness = condition(
    pod.ready,
    pod.readyChangedAt,
    pod.ended
      ? { reason: phase === 'Succeeded' ? 'PodCompleted' : 'PodFailed' }
      : { reason: 'ContainersNotReady', message: `containers with unready status: [${names(unready)}]` },
  );
  const initializedAt = init.length === 0 ? pod.seenAt : pod.initializedAt;
  const initialized = condition(initializedAt !== undefined, initializedAt ?? pod.seenAt, {
    reason: 'ContainersNotInitialized',
    message: `containers with incomplete status: [${names(init.filter((each) => !isInitialized(each)))}]`,
  });
  const hasSandbox = pod.mountedAt !== undefined && !pod.ended;
  return [
    { type: 'PodReadyToStartContainers', ...condition(hasSandbox, pod.mountedAt ?? pod.seenAt) },
    { type: 'Initialized', ...initialized },
    { type: 'Ready', ...readiness },
    { type: 'ContainersReady', ...readiness },
  ];
}

function containerStatus(container: SimulatedContainer, creating: string): JsonObject {
  const { name, image, ready, started, runs } = container;
  const [state = {}, lastState = {}] = statesOf(container, creating);
  return { name, image, imageID: '', ready, started, restartCount: Math.max(runs - 1, 0), state, lastState };
}

/** The container's states, newest first. */
function statesOf({ startedAt, waiting, exits, done }: SimulatedContainer, creating: string): JsonObject[] {
  const earlier = exits.map(terminated);
  if (startedAt !== undefined) return [{ running: { startedAt: timestamp(startedAt) } }, ...earlier];
  if (waiting) return [{ waiting }, ...earlier];
  if (earlier.length > 0) return earlier;
  return [done ? { terminated: NEVER_STARTED } : { waiting: { reason: creating } }];
}

function terminated({ exitCode, reason, startedAt, finishedAt }: Exit): JsonObject {
  return { terminated: { exitCode, reason, startedAt: timestamp(startedAt), finishedAt: timestamp(finishedAt) } };
}
