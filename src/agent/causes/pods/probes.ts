import { numberAt, objectAt, stringAt, valueAt } from '../../../base/json.js';
import { oneLine, shorten } from '../../../kinds/stable-message.js';
import { findCondition } from '../../../kinds/status-fields.js';
import { type Cause, MINUTE, SECOND, type Wordings, sentences, timeAt, wordingOf } from '../cause.js';
import { latestEvent } from '../events.js';
import type { Container, PodFacts } from './pod-facts.js';

type ProbeKind = 'readiness' | 'liveness' | 'startup';

/** A readiness probe has no limit at the start. A container gets this many times what it may fail for later on. */
const START_ALLOWANCE = 4;
const SHORTEST_START_MS = 20 * SECOND;
/** Once a pod has had many Events, the kubelet records only one in five minutes, so the one sought may be old. */
const EVENT_LAG_MS = 30 * MINUTE;

/** A probe's output is the application's own text, and may hold a secret. Only these are taken from it. */
const OUTCOMES: Wordings = [
  [/^\w+ probe failed: HTTP probe failed with statuscode: (\d{3})\b/, 'The answer is HTTP $1'],
  [/connect: connection refused$/, 'The connection is refused'],
  [/context deadline exceeded|Client\.Timeout|i\/o timeout$|" timed out/, 'The probe times out'],
];

/** For a running container that is not ready. */
export function readinessCause(container: Container, facts: PodFacts): Cause | undefined {
  const probe = objectAt(container.spec, 'readinessProbe');
  if (!probe || container.status.started === false) return undefined;
  const startedAt = timeAt(container.status, 'state', 'running', 'startedAt');
  const failsAfterMs = (numberAt(probe, 'periodSeconds') ?? 10) * (numberAt(probe, 'failureThreshold') ?? 3) * SECOND;
  const delayMs = (numberAt(probe, 'initialDelaySeconds') ?? 0) * SECOND + startupAllowanceMs(container);
  // The condition has changed since the start only if the container was ready in between.
  const wasReady =
    timeAt(findCondition(facts.pod.status, 'ContainersReady'), 'lastTransitionTime') > startedAt + 2 * SECOND;
  const dueAt = startedAt + delayMs + Math.max(SHORTEST_START_MS, START_ALLOWANCE * failsAfterMs);
  return { ...probeFailure('readiness', container, facts), dueAt: wasReady ? undefined : dueAt, needsEvents: true };
}

/** How long the container's startup probe may fail before the kubelet restarts it. */
export function startupAllowanceMs({ spec }: Container): number {
  const probe = objectAt(spec, 'startupProbe');
  if (!probe) return 0;
  const failing = (numberAt(probe, 'periodSeconds') ?? 10) * (numberAt(probe, 'failureThreshold') ?? 3);
  return ((numberAt(probe, 'initialDelaySeconds') ?? 0) + failing) * SECOND;
}

/** The probe for which the kubelet ended the run that began at `startedAt`. Only an Event tells that from a crash. */
export function killingProbe({ name }: Container, startedAt: number, { events }: PodFacts): ProbeKind | undefined {
  const pattern = /^Container (\S+) failed (liveness|startup) probe/;
  const event = latestEvent(
    events,
    ({ reason, message }) => reason === 'Killing' && pattern.exec(message)?.[1] === name,
  );
  return event && event.lastAt > startedAt - EVENT_LAG_MS ? (pattern.exec(event.message)?.[2] as ProbeKind) : undefined;
}

export function probeFailure(kind: ProbeKind, container: Container, { events }: PodFacts): Cause {
  const event = latestEvent(
    events,
    (each) => each.container === container.name && each.message.toLowerCase().startsWith(`${kind} probe failed`),
  );
  const probe = objectAt(container.spec, `${kind}Probe`);
  // What a command prints says nothing about the probe itself.
  const outcome = event && !probe?.exec && wordingOf(event.message, OUTCOMES);
  const failure = `${container.title} fails its ${kind} probe (${describeProbe(probe)})`;
  return { reason: 'ProbeFailed', message: sentences(failure, outcome) };
}

function describeProbe(probe: unknown): string {
  const portOf = (action: string): string =>
    `port ${stringAt(probe, action, 'port') ?? numberAt(probe, action, 'port')}`;
  const path = shorten(oneLine(stringAt(probe, 'httpGet', 'path')?.split('?')[0] ?? '/'), 100);
  if (valueAt(probe, 'httpGet')) return `GET ${path} on ${portOf('httpGet')}`;
  if (valueAt(probe, 'tcpSocket')) return `TCP ${portOf('tcpSocket')}`;
  return valueAt(probe, 'grpc') ? `gRPC ${portOf('grpc')}` : 'a command';
}
