// Containers that cannot start, or that exit. A termination message is the application's own text, and a runtime's
// error can quote an environment variable, so neither is passed on.
import { type JsonObject, numberAt, objectAt, stringAt } from '../../../base/json.js';
import { counter } from '../../../kinds/status-fields.js';
import { type Cause, MINUTE, SECOND, type Wordings, messageIn, sentences, timeAt, wordingOf } from '../cause.js';
import { imageCause } from './image-pull.js';
import type { Container, PodFacts } from './pod-facts.js';
import { killingProbe, probeFailure, readinessCause } from './probes.js';
import { referenceCause } from './references.js';

const CANNOT_START = ['CreateContainerConfigError', 'CreateContainerError', 'RunContainerError', 'PostStartHookError'];
/** As containerd and Docker call a run that never began. */
const NEVER_RAN = ['StartError', 'ContainerCannotRun'];
/** The kubelet has lost track of the container, as after a reboot. The exit code is made up. */
const UNKNOWN_END = ['Unknown', 'ContainerStatusUnknown'];
/** The exit codes after SIGKILL and SIGTERM. */
const SIGNALLED = [137, 143];

const START_ERRORS: Wordings = [
  [/\bsandbox\.gitmada\.io\//, 'A sandbox.gitmada.io annotation of the pod is wrong. See docs/guides/sandbox.md'],
  [
    /runAsNonRoot and image will run as root|breaks non-root policy/,
    'The pod has runAsNonRoot, and the container would run as root',
  ],
  [/runAsNonRoot and image has non-numeric user/, "The pod has runAsNonRoot, and the image's user is not a number"],
  [/OOM-killed|memory limit too low/, 'The memory limit is too low'],
  [/exec format error/i, "The command is not built for the node's platform"],
  [/error mounting|subPath/, 'A volume cannot be mounted at its path'],
  [/executable file .{0,300}not found|exec: .*no such file or directory/, 'The command was not found in the image'],
  [
    /exec: .*(?:permission denied|is a directory)|open executable: (?:Permission|Operation)/,
    'The command is not executable',
  ],
  [/no users found|no matching entries in passwd file/, "The image's user does not exist in its /etc/passwd"],
  [/no command specified/, 'Neither the image nor the pod has a command'],
  [/PostStartHook|lifecycle hook/i, 'The postStart hook fails'],
  [/no space left on device/, "The node's disk is full"],
];

/** A container is in a crash loop if its first run was shorter than the first, or a later one than the second. */
const LOOPING_RUN_MS = [30 * SECOND, 5 * MINUTE] as const;
/** A container has recovered once it has outlived its last run by half, and by this much. */
const RECOVERY_MARGIN_MS = 10 * SECOND;

export function containerCause(container: Container, facts: PodFacts): Cause | undefined {
  const { status, isInit } = container;
  const waiting = objectAt(status, 'state', 'waiting');
  const reason = stringAt(waiting, 'reason') ?? '';
  if (CANNOT_START.includes(reason)) {
    const error = messageIn(waiting);
    return referenceCause(error, facts) ?? startFailure(container, `${reason} ${error}`, facts);
  }
  const isUnready = objectAt(status, 'state', 'running') && status.ready !== true && !isInit && !facts.isBatch;
  return (
    imageCause(container, facts) ??
    exitCause(container, facts) ??
    (isUnready ? readinessCause(container, facts) : undefined)
  );
}

function startFailure({ title }: Container, error: string, { pod }: PodFacts): Cause {
  const detail = wordingOf(error, START_ERRORS);
  // A busy node times out now and then, and gets past that.
  const dueAt = detail ? undefined : timeAt(pod.metadata, 'creationTimestamp') + 30 * SECOND;
  return { reason: 'ContainerCannotRun', message: sentences(`${title} cannot start`, detail), dueAt };
}

function exitCause(container: Container, facts: PodFacts): Cause | undefined {
  const { status, restartPolicy } = container;
  const end = lastFailure(container, facts);
  if (!end) return undefined;
  const running = objectAt(status, 'state', 'running');
  if (NEVER_RAN.includes(stringAt(end, 'reason') ?? ''))
    return running ? undefined : { ...startFailure(container, messageIn(end), facts), dueAt: undefined };

  const ranMs = Math.max(0, timeAt(end, 'finishedAt') - timeAt(end, 'startedAt'));
  const earlierRuns = counter(status, 'restartCount') - Number(running !== undefined);
  const isLooping = restartPolicy !== 'Never' && ranMs < LOOPING_RUN_MS[earlierRuns > 0 ? 1 : 0];
  const recoveryMs = isLooping ? 1.5 * ranMs + RECOVERY_MARGIN_MS : MINUTE;
  const hasRecovered = facts.now - timeAt(running, 'startedAt') > recoveryMs || (!isLooping && status.ready === true);
  if (running && hasRecovered) return undefined;
  const cause = describeExit(container, end, isLooping, facts);
  return cause && isLooping && restartPolicy === 'Always'
    ? { ...cause, holdMs: recoveryMs, isFirstExit: earlierRuns <= 0 }
    : cause;
}

/** The end of the latest run, unless that was in order. */
function lastFailure({ status, restartPolicy }: Container, { pod }: PodFacts): JsonObject | undefined {
  const [current, earlier] = ['state', 'lastState'].map((state) => objectAt(status, state, 'terminated'));
  const isStopped = (end: JsonObject): boolean =>
    UNKNOWN_END.includes(stringAt(end, 'reason') ?? '') ||
    (Boolean(pod.metadata.deletionTimestamp) &&
      end === current &&
      end.reason !== 'OOMKilled' &&
      SIGNALLED.includes(numberAt(end, 'exitCode') ?? 0));
  const end = current && !isStopped(current) ? current : earlier;
  if (!end || isStopped(end)) return undefined;
  // A Job's sidecars are stopped when its work is done.
  const mustKeepRunning = restartPolicy === 'Always' && stringAt(pod, 'status', 'phase') !== 'Failed';
  const isSidecarDone = restartPolicy === 'Always' && !mustKeepRunning && end.reason !== 'OOMKilled';
  return !isSidecarDone && (mustKeepRunning || end.exitCode !== 0) ? end : undefined;
}

function describeExit(container: Container, end: JsonObject, isLooping: boolean, facts: PodFacts): Cause | undefined {
  const { title, spec, status } = container;
  if (end.reason === 'OOMKilled') {
    const limit = stringAt(spec, 'resources', 'limits', 'memory');
    const message = `${title} ran out of memory${limit ? ` at its limit of ${limit}` : ', and has no memory limit'}.`;
    return { reason: 'OOMKilled', message };
  }
  const probe = killingProbe(container, timeAt(end, 'startedAt'), facts);
  if (probe === 'startup' && status.started === true) return undefined;
  if (probe) return probeFailure(probe, container, facts);
  const code = numberAt(end, 'exitCode') ?? 0;
  const needsEvents = Boolean(spec.livenessProbe ?? spec.startupProbe);
  return isLooping || stringAt(status, 'state', 'waiting', 'reason') === 'CrashLoopBackOff'
    ? { reason: 'CrashLoopBackOff', message: `${title} keeps crashing with exit code ${code}.`, needsEvents }
    : { reason: 'ContainerFailed', message: `${title} ended with exit code ${code}.`, needsEvents };
}
