import { parseDuration } from '../../base/duration.js';
import { type JsonObject, objectAt, objectsAt, stringAt } from '../../base/json.js';

const PREFIX = 'sandbox.gitmada.io/';
const BEHAVIORS = [
  'run',
  'succeed',
  'fail',
  'hang',
  'pending',
  'crash',
  'oom',
  'fail-pull',
  'fail-readiness',
  'fail-liveness',
  'fail-startup',
] as const;

export type Behavior = (typeof BEHAVIORS)[number];

/** The probe that each behavior fails, as the kubelet names it in an Event. */
export const FAILING_PROBES: Partial<Record<Behavior, 'Readiness' | 'Liveness' | 'Startup'>> = {
  'fail-readiness': 'Readiness',
  'fail-liveness': 'Liveness',
  'fail-startup': 'Startup',
};

/** How the simulated kubelet runs a pod, according to the pod's `sandbox.gitmada.io` annotations. */
export interface PodBehavior {
  readonly behavior: Behavior;
  /** The container that has the behavior. By default all have it, except for init containers and sidecars. */
  readonly container?: string;
  /** How long a container runs before it exits. */
  readonly afterMs: number;
  /** The first back-off after a crash or a failed pull. */
  readonly backOffMs: number;
  readonly exitCode?: number;
  /** Set if an annotation is invalid. The pod then stays Pending, with this text as its containers' waiting message. */
  readonly problem?: string;
}

const annotationOf = (pod: JsonObject, name: string): string | undefined =>
  stringAt(pod, 'metadata', 'annotations', PREFIX + name);

export function restartPolicyOf(pod: JsonObject): string {
  return stringAt(pod, 'spec', 'restartPolicy') ?? 'Always';
}

export function defaultBehavior(pod: JsonObject): Behavior {
  return restartPolicyOf(pod) === 'Always' ? 'run' : 'succeed';
}

/** An annotation can simulate a program that finishes its work on SIGTERM. */
export function succeedsOnStop(pod: JsonObject): boolean {
  return annotationOf(pod, 'on-stop') === 'succeed';
}

export function probeField(probe: string): string {
  return `${probe.toLowerCase()}Probe`;
}

export function behaviorOf(pod: JsonObject): PodBehavior {
  const invalid = (problem: string): PodBehavior => ({ behavior: 'pending', afterMs: 0, backOffMs: 10_000, problem });
  const mustBe = (name: string, expected: string): PodBehavior =>
    invalid(`${PREFIX}${name} must be ${expected}, not "${annotationOf(pod, name)}".`);

  const written = annotationOf(pod, 'behavior') ?? defaultBehavior(pod);
  const behavior = BEHAVIORS.find((known) => known === written);
  if (!behavior) return mustBe('behavior', `one of ${BEHAVIORS.join(', ')}`);
  const afterMs = parseDuration(annotationOf(pod, 'after') ?? '1s');
  if (afterMs === undefined) return mustBe('after', 'a duration such as 500ms or 1m30s');
  const backOffMs = parseDuration(annotationOf(pod, 'back-off') ?? '10s') ?? 0;
  if (backOffMs < 100) return mustBe('back-off', 'a duration of at least 100ms');
  const code = annotationOf(pod, 'exit-code');
  if (code !== undefined && !isExitCode(code)) return mustBe('exit-code', 'a whole number from 0 to 255');

  const container = annotationOf(pod, 'container');
  const problem = containerProblem(pod, behavior, container);
  if (problem !== undefined) return invalid(problem);
  return { behavior, container, afterMs, backOffMs, exitCode: code === undefined ? undefined : Number(code) };
}

/** Why the pod has no container that can have the behavior. */
function containerProblem(pod: JsonObject, behavior: Behavior, container: string | undefined): string | undefined {
  const main = objectsAt(pod, 'spec', 'containers');
  const all = [...objectsAt(pod, 'spec', 'initContainers'), ...main];
  const chosen = container === undefined ? main : all.filter(({ name }) => name === container);
  if (container !== undefined && chosen.length === 0) {
    const names = all.map((each) => stringAt(each, 'name')).join(', ');
    return `${PREFIX}container must be one of ${names}, not "${container}".`;
  }
  const probe = FAILING_PROBES[behavior];
  if (!probe || chosen.some((each) => objectAt(each, probeField(probe)))) return undefined;
  return `${PREFIX}behavior is ${behavior}, but the container has no ${probeField(probe)}. Add one.`;
}

function isExitCode(text: string): boolean {
  return /^\d{1,3}$/.test(text) && Number(text) <= 255;
}
