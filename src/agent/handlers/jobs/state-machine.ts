import type { ShareSpec, ShareReport } from '../../../api/protocol/jobs.js';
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

/** Where a share stands. The Job was read afresh, and after the slots. */
export interface ShareFacts {
  readonly order: ShareSpec;
  readonly slot: ShareReport | undefined;
  /** What the status branch is known to say. */
  readonly pushed: ShareReport | undefined;
  /** The Job of that name, if it carries out this share. */
  readonly job: LiveObject | undefined;
  /** Whose it is otherwise. */
  readonly occupant?: 'EarlierRun' | 'SparedRun' | 'Foreign';
  readonly now: number;
}

export type ShareAction =
  | 'Create'
  | 'Release'
  /** Keep what may change in step with the Work. */
  | 'Follow'
  | 'Drain'
  /** Delete a claimed Job before its release. The finalizer keeps the proof that it never ran. */
  | 'Abandon'
  /** Delete a Job that must not run, and keep nothing of it. */
  | 'Discard'
  | 'RemoveEarlierRun'
  | 'LetGoOfOtherRun'
  | 'DropFinalizer'
  | 'AwaitPush'
  | 'Conflict'
  | 'Rest';

const isLate = ({ order, now }: ShareFacts): boolean => order.startBy !== undefined && now > Date.parse(order.startBy);
const isRecalled = ({ withdraw }: ShareSpec): boolean => withdraw === 'Drain' || withdraw === 'Stop';

/** The slot, as far as the Job alone settles it. The end of a drain takes a look at the pods. */
export function nextStatus(facts: ShareFacts): ShareReport | undefined {
  const { order, slot, job } = facts;
  const { id } = order;
  if (isFinal(slot)) return slot;
  if (slot && slot.uid !== job?.metadata.uid) return { ...slot, state: 'Lost' };
  if (!slot && (!job || isUnreleased(job))) {
    if (order.phase === 'Closed') return undefined;
    if (order.phase === 'Started') return { id, state: 'Lost' };
    if (order.withdraw) return { id, state: 'NeverStarted' };
    if (isLate(facts)) return { id, state: 'Expired' };
  }
  if (!job) return slot;

  const counts = { id, ...countsOf(job) };
  if (isTerminating(job) && isUnreleased(job)) {
    return { ...counts, state: isLate(facts) && !isRecalled(order) ? 'Expired' : 'Withdrawn' };
  }
  // The counters of a Job that is being drained stand still, and may take pods that we removed for failures.
  if (isTerminating(job) && annotationOf(job, TALLY) !== undefined) return slot ?? { ...counts, state: 'Claimed' };
  return mergeShareStatus(slot, { ...counts, state: jobOutcome(job) ?? 'Claimed' });
}

/** What to do next, once `slot` is up to date. */
export function nextAction(facts: ShareFacts): ShareAction {
  const { order, slot, pushed, job, occupant } = facts;
  if (occupant === 'EarlierRun') return 'RemoveEarlierRun';
  if (occupant === 'SparedRun') return 'LetGoOfOtherRun';
  if (!slot) {
    if (order.phase !== 'Closed') return occupant ? 'Conflict' : 'Create';
    if (job && /* mutant: not-terminating */ !isTerminating(job)) return 'Discard';
    return job && hasFinalizer(job) ? 'DropFinalizer' : 'Rest';
  }
  if (!job) return 'Rest';

  const hasLanded = pushed?.state === slot.state && pushed.uid === slot.uid;
  if (isFinal(slot)) {
    if (!hasLanded) return 'AwaitPush';
    const givenUp = isUnreleased(job) || slot.state === 'NeverStarted' || slot.state === 'Expired';
    if (givenUp && !isTerminating(job)) return 'Discard';
    if (hasFinalizer(job)) return 'DropFinalizer';
    return isTerminating(job) ? 'Rest' : 'Follow';
  }
  if (isUnreleased(job)) {
    if (isRecalled(order) || isLate(facts) || order.phase === 'Closed') return 'Abandon';
    return /* mutant: claim-has-landed */ hasLanded ? 'Release' : 'AwaitPush';
  }
  return isTerminating(job) || (isRecalled(order) && !isFinishing(job)) ? 'Drain' : 'Follow';
}
