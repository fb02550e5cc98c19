import { numberAt } from '../../base/json.js';
import { CAUSE_REASONS, isCauseReason } from './cause-reasons.js';
import { HEALTH_REASONS, type HealthReasonInfo } from './health-reasons.js';
import { workReasonInfo } from './reasons.js';
import type { WorkReport } from './report.js';

const REASONS = new Map<string | undefined, HealthReasonInfo>(Object.entries({ ...HEALTH_REASONS, ...CAUSE_REASONS }));

/** What the views show for an applied object. The health alone decides if the reason is missing or not known here. */
export function healthStateOf({ health, reason }: Pick<WorkReport, 'health' | 'reason'>): HealthReasonInfo['state'] {
  if (health === 'Healthy') return 'Healthy';
  const state = REASONS.get(reason)?.state;
  if (state !== undefined && state !== 'Healthy') return state;
  return health === 'Unhealthy' ? 'Unhealthy' : 'Progressing';
}

/** Whether the report is of a failure that the object's controller has declared final. */
export function isFinalFailure({ applied, reason }: Pick<WorkReport, 'applied' | 'reason'>): boolean {
  return applied && REASONS.get(reason)?.isFinal === true;
}

/**
 * Whether those that depend on the object cannot expect it to turn healthy by itself. A Job retries its pods, and a
 * rolling update may wait for a new node, so neither has failed yet.
 */
export function hasFailedAsDependency(report: WorkReport): boolean {
  const { applied, reason, share, status } = report;
  if (share) return share.state !== 'Claimed' && share.state !== 'Complete' && share.state !== 'Withdrawn';
  if (!applied) return workReasonInfo(reason).failsRollout;
  const awaitsNode = reason === 'Unschedulable' && (numberAt(status, 'availableReplicas') ?? 0) > 0;
  return isFinalFailure(report) || (isCauseReason(reason) && healthStateOf(report) === 'Unhealthy' && !awaitsNode);
}

export const awaitsDependency = ({ reason }: Pick<WorkReport, 'reason'>): boolean =>
  reason === 'AwaitingDependency' || reason === 'DependencyFailed';

export const isAboutRun = ({ reason }: Pick<WorkReport, 'reason'>): boolean => REASONS.get(reason)?.isAboutRun === true;

export function countsTowardsFailover({ health, reason }: Pick<WorkReport, 'health' | 'reason'>): boolean {
  return health === 'Unhealthy' && !REASONS.get(reason)?.preventsFailover;
}
