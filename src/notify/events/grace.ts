// How long each kind of problem must last before anyone is told. A normal rollout passes through several of them.
import { CAUSE_REASONS } from '../../api/protocol/cause-reasons.js';
import { HEALTH_REASONS, type HealthReasonInfo } from '../../api/protocol/health-reasons.js';
import type { StatusGroup } from '../../status/progress/placement-status.js';
import { MINUTE, SECOND } from './problem.js';

export const GRACE_MS = {
  /** The problem will not pass. The wait only lets others of its kind join the message. */
  certain: 5 * SECOND,
  /** The hub has already waited for several heartbeats. Clusters that share a cause fall silent a little apart. */
  silent: 30 * SECOND,
  /** An agent has found the cause, such as a crash. */
  diagnosed: MINUTE,
  /** An apply often fails until a CRD or a webhook of the same commit is ready. */
  retried: 2 * MINUTE,
  /** A new node, volume or load balancer takes minutes. */
  slow: 5 * MINUTE,
  /** An old agent reports a rolling update and a failure alike. This is Kubernetes' default progress deadline. */
  unexplained: 10 * MINUTE,
} as const;

const HEALTH = new Map<string, HealthReasonInfo>(Object.entries(HEALTH_REASONS));
/** Causes that healthy pods also show while they start. */
const PASSING_CAUSES: readonly string[] = [
  'Unschedulable',
  'ProbeFailed',
  'MissingSecret',
  'MissingConfigMap',
  'MissingServiceAccount',
  'UnboundClaim',
  'VolumeFailed',
  'PodSandboxFailed',
  'Evicted',
  'NodeLost',
];

/** `periodMs` is the longest heartbeat period. A report that the problem has passed can wait that long for its turn. */
export function graceOf({ state, reason, impact, final, clusters }: StatusGroup, periodMs: number): number {
  if (final === true || HEALTH.get(reason)?.isFinal) return GRACE_MS.certain;
  if (reason === 'Unhealthy') return (impact === 'Outage' ? GRACE_MS.slow : GRACE_MS.unexplained) + periodMs;
  if (state === 'Failed') return GRACE_MS.retried + periodMs;
  const isDiagnosed = Object.hasOwn(CAUSE_REASONS, reason) && !PASSING_CAUSES.includes(reason);
  if (clusters.size > 0 && (isDiagnosed || reason === 'Flapping' || reason === 'LastRunFailed'))
    return GRACE_MS.diagnosed;
  return (reason === 'NoPodReady' ? GRACE_MS.retried : GRACE_MS.slow) + periodMs;
}
