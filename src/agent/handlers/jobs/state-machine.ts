// The pure rules by which each share of a Job runs at most once. Normally a share takes these steps:
//
//   Create          Create the Job suspended, with our finalizer.
//   AwaitPush       The reporter pushes the "claim" to the status branch: the state `Claimed`, with the Job's UID.
//   Release         Resume that same Job. From now on git shows that the share may have run, so it is never recreated.
//   Sync            Keep the Job's mutable fields equal to the Work's while it runs.
//   AwaitPush       The reporter pushes the outcome.
//   DropFinalizer   The outcome is safe in git, so the Job may now be deleted.
import type { ShareReport, ShareSpec } from '../../../api/protocol/jobs.js';
import type { LiveObject } from '../../../kube/api.js';
import {
  TALLY,
  annotationOf,
  countsOf,
  hasFinalizer,
  isFinishing,
  isTerminating,
  isUnreleased,
  jobOutcome,
} from './job-state.js';
import { isFinal, mergeShareStatus } from './pushed-shares.js';

/**
 * All that the next step depends on. The Job must be read from the API server, and after `status` and `pushed` were
 * taken, or a Job that was just created would seem to be lost.
 */
export interface ShareFacts {
  /** What the Work asks for. */
  readonly share: ShareSpec;
  /** The share's status as the agent knows it. Undefined until the share is claimed or given up. */
  readonly status: ShareReport | undefined;
  /** The share's status as the status branch is known to show it. */
  readonly pushed: ShareReport | undefined;
  /** The live Job, if it belongs to this share. */
  readonly job: LiveObject | undefined;
  /** Set if another Job has the name: one of our earlier runs, a run to be orphaned, or a Job that is not ours. */
  readonly occupant?: 'EarlierRun' | 'RunToOrphan' | 'Foreign';
  readonly now: number;
}

export type ShareAction =
  | 'Create'
  | 'AwaitPush'
  | 'Release'
  | 'Sync'
  | 'DropFinalizer'
  /** Withdraw a Job that has been allowed to start: stop it from creating pods, and count the pods that it had. */
  | 'Drain'
  /** Delete a claimed Job before its release. Our finalizer keeps the Job readable, as proof that it never ran. */
  | 'Abandon'
  /** Delete a Job that must not run, where the hub needs no further report on it. */
  | 'Discard'
  | 'RemoveEarlierRun'
  | 'OrphanOtherRun'
  | 'Conflict'
  | 'None';

const isPastDeadline = ({ share, now }: ShareFacts): boolean =>
  share.startBy !== undefined && now > Date.parse(share.startBy);

/**
 * Whether the hub asks to withdraw the share even if the agent has already recorded its start. The third mode,
 * `IfUnstarted`, lets such a share run to its end.
 */
const isWithdrawnOnceClaimed = ({ withdraw }: ShareSpec): boolean => withdraw === 'Drain' || withdraw === 'Stop';

/** The share's status, updated from the Job. How a drain ends depends on the pods, and is decided in drain.ts. */
export function nextStatus(facts: ShareFacts): ShareReport | undefined {
  const { share, status, job } = facts;
  if (isFinal(status)) return status;
  // The claimed Job has vanished or been replaced. It may have run, so it must not be created again.
  if (status && status.uid !== job?.metadata.uid) return { ...status, state: 'Lost' };
  if (!status && (!job || isUnreleased(job))) {
    if (share.phase === 'Closed') return undefined;
    const state = reasonNotToClaim(facts);
    if (state) return { id: share.id, state };
  }
  return job ? statusFromJob(job, facts) : status;
}

/** The final state of an unclaimed share that must not be started. */
function reasonNotToClaim(facts: ShareFacts): ShareReport['state'] | undefined {
  // The hub has seen this share start, but the cluster has no record of that, as after a wipe. The Job may have run, so
  // it must not be started again.
  if (facts.share.phase === 'Started') return 'Lost';
  if (facts.share.withdraw) return 'NeverStarted';
  return isPastDeadline(facts) ? 'Expired' : undefined;
}

function statusFromJob(job: LiveObject, facts: ShareFacts): ShareReport | undefined {
  const { share, status } = facts;
  const counts = { id: share.id, ...countsOf(job) };
  if (isTerminating(job) && isUnreleased(job)) {
    return { ...counts, state: isPastDeadline(facts) && !isWithdrawnOnceClaimed(share) ? 'Expired' : 'Withdrawn' };
  }
  // Ignore the Job's counters during a drain. They stop advancing, and may count pods that we deleted as failures.
  if (isTerminating(job) && annotationOf(job, TALLY) !== undefined) return status ?? { ...counts, state: 'Claimed' };
  return mergeShareStatus(status, { ...counts, state: jobOutcome(job) ?? 'Claimed' });
}

/** What to do next. `facts.status` must be the result of `nextStatus`. */
export function nextAction(facts: ShareFacts): ShareAction {
  const { status, pushed, job, occupant } = facts;
  if (occupant === 'EarlierRun') return 'RemoveEarlierRun';
  if (occupant === 'RunToOrphan') return 'OrphanOtherRun';
  if (!status) return actionWhileUnclaimed(facts);
  if (!job) return 'None';

  const isPushed = pushed?.state === status.state && pushed.uid === status.uid;
  if (isFinal(status)) return isPushed ? actionAfterEnd(job, status) : 'AwaitPush';
  return actionWhileClaimed(job, isPushed, facts);
}

function actionWhileUnclaimed({ share, job, occupant }: ShareFacts): ShareAction {
  if (share.phase !== 'Closed') return occupant ? 'Conflict' : 'Create';
  if (job && /* mutant: not-terminating */ !isTerminating(job)) return 'Discard';
  return job && hasFinalizer(job) ? 'DropFinalizer' : 'None';
}

function actionWhileClaimed(job: LiveObject, isClaimPushed: boolean, facts: ShareFacts): ShareAction {
  const { share } = facts;
  if (isUnreleased(job)) {
    if (isWithdrawnOnceClaimed(share) || isPastDeadline(facts) || share.phase === 'Closed') return 'Abandon';
    return /* mutant: claim-has-landed */ isClaimPushed ? 'Release' : 'AwaitPush';
  }
  return isTerminating(job) || (isWithdrawnOnceClaimed(share) && !isFinishing(job)) ? 'Drain' : 'Sync';
}

/** The next action for a share that has ended, once its final state has reached the status branch. */
function actionAfterEnd(job: LiveObject, { state }: ShareReport): ShareAction {
  const mustNotRun = isUnreleased(job) || state === 'NeverStarted' || state === 'Expired';
  if (mustNotRun && !isTerminating(job)) return 'Discard';
  if (hasFinalizer(job)) return 'DropFinalizer';
  return isTerminating(job) ? 'None' : 'Sync';
}
