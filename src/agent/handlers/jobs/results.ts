// What reports, Events and dry runs say about a share that needs no write.
import { type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../../api/protocol/health-reasons.js';
import type { ShareReport } from '../../../api/protocol/jobs.js';
import type { Health } from '../../../api/protocol/report.js';
import { plural } from '../../../base/words.js';
import { job as jobHealth } from '../../../kinds/health/workloads.js';
import { describeTermination } from '../../apply/decide-write.js';
import type { ApplyResult, ApplyStatus } from '../../apply/results.js';
import type { ServedObject } from '../../desired/desired-state.js';
import type { ChangePreview } from '../../dry-run/change.js';
import { type Observation, observeObject, terminationOf } from '../../live/observation.js';
import type { AgentEvent } from '../../report/events.js';
import type { HandlerContext } from '../handler.js';
import { isUnreleased } from './job-state.js';
import { isFinal } from './pushed-shares.js';
import type { ShareReading } from './reading.js';

const HEALTH: Partial<Record<ShareReport['state'], Health>> = { Complete: 'Healthy', Failed: 'Unhealthy' };
const FAILED: HealthVerdict = { health: 'Unhealthy', reason: 'JobFailed', message: 'The Job has failed.' };

function describeLoss(key: ResourceKey): string {
  return (
    `${describeKey(key)} or its pods disappeared before the result was recorded, so the agent does not start it again. ` +
    'The Job may have done all of its work or none. Check its output, and see "Lost shares" in docs/guides/jobs.md.'
  );
}

export function applyStatusOf({ desired: { key }, action, status, job }: ShareReading): ApplyStatus {
  const name = describeKey(key);
  if (action === 'Conflict') {
    const message =
      `${name} already exists, and gitmada did not start it for this run. A Job is never taken over, whatever ` +
      'conflictResolution says. Delete the existing Job, or rename the one in the source.';
    return { applied: false, reason: 'Conflict', message };
  }
  const termination = action === 'None' && job && terminationOf(job);
  if (termination) return { applied: true, reason: 'Terminating', message: describeTermination(name, termination) };
  if (!isFinal(status) && (action === 'Create' || (job && isUnreleased(job)))) {
    const message = `${name} starts once the agent has recorded the start on the status branch.`;
    return { applied: false, reason: 'Starting', message };
  }
  return status ? applyStatusOfState(key, status.state) : { applied: false };
}

function applyStatusOfState(key: ResourceKey, state: ShareReport['state']): ApplyStatus {
  const name = describeKey(key);
  switch (state) {
    case 'Lost':
      return { applied: true, reason: state, message: describeLoss(key) };
    case 'Expired':
      return { applied: true, reason: state, message: `${name} was not started, because its deadline had passed.` };
    case 'NeverStarted':
      return { applied: true, reason: state, message: `${name} was withdrawn from this cluster before it started.` };
    default:
      return { applied: true };
  }
}

export function resultOfShare(reading: ShareReading, applyStatus: ApplyStatus, context: HandlerContext): ApplyResult {
  const { desired, share, status, job, live } = reading;
  const observed = job && job.metadata.uid === status?.uid ? observeObject(job, context.rules.interpreter) : undefined;
  const applied = applyStatus.applied || share.phase === 'Closed';
  const health = healthOf(status, applied ? observed?.health : undefined);
  const report = {
    work: desired.id,
    ...(observed?.problem ?? (applied && healthReasonOf(reading, observed))),
    ...applyStatus,
    applied,
    health,
    status: observed && !observed.termination ? observed.status : recordedCounts(status),
    share: status,
  };
  return { uid: live?.metadata.uid, report };
}

/** The health of a share that has ended follows from its outcome alone, even if the Job has since changed or gone. */
function healthOf(status: ShareReport | undefined, liveHealth: Health | undefined): Health {
  return (status && isFinal(status) ? HEALTH[status.state] : liveHealth) ?? 'Unknown';
}

/** A failed Job's reason comes from its conditions alone, since its TTL may delete it before the agent has read it. */
function healthReasonOf(
  { status, job }: ShareReading,
  observed: Observation | undefined,
): Pick<Observation, 'reason' | 'message'> | undefined {
  if (status?.state === 'Failed') {
    const { health, ...why } = observed && job ? jobHealth(job) : FAILED;
    return health === 'Unhealthy' ? why : FAILED;
  }
  if (isFinal(status) || !observed?.reason || observed.termination) return undefined;
  return { reason: observed.reason, message: observed.message };
}

/** Stands in for the `status` of a Job that is gone or terminating. */
function recordedCounts(status: ShareReport | undefined): ApplyResult['report']['status'] {
  if (status?.uid === undefined) return undefined;
  const { succeeded, failed, startTime, completionTime } = status;
  return { succeeded, failed, startTime, completionTime };
}

/** The Event to record when a share goes from `Claimed` (started, or about to start) to lost or withdrawn. */
export function shareEndEvent(key: ResourceKey, before: ApplyResult, after: ApplyResult): AgentEvent | undefined {
  const [earlier, share] = [before.report.share, after.report.share];
  if (earlier?.state !== 'Claimed' || earlier.id !== share?.id) return undefined;
  if (share.state === 'Lost') return { reason: 'JobLost', message: describeLoss(key) };
  if (share.state !== 'Withdrawn' && share.state !== 'NeverStarted') return undefined;
  const message = `Withdrew ${describeKey(key)} from this cluster after ${plural(share.succeeded ?? 0, 'pod')} had succeeded`;
  return { reason: 'JobWithdrawn', message };
}

/**
 * Previews a share whose next step is a push to the status branch, not a write to the cluster: recording that its Job
 * starts, or that it has ended as `Lost`, `Expired` or `NeverStarted`.
 */
export function previewShareResult(
  { workKey }: ServedObject,
  { report: { share, reason, message = '' } }: ApplyResult,
  { pushedShares }: HandlerContext,
): ChangePreview | undefined {
  if (reason === 'Starting') return { action: 'start', details: [] };
  if (!share || share.state !== reason || pushedShares.get(workKey, share.id)?.state === reason) return undefined;
  return { action: reason === 'NeverStarted' ? 'withdraw' : 'skip', details: [message] };
}
