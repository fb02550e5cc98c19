import type { ShareSpec } from '../../../api/protocol/jobs.js';
import { hasReason, hasStatus } from '../../../kube/errors.js';
import { type ApplyStatus, describeTermination } from '../../apply/decide-write.js';
import { MANAGER } from '../../apply/managers.js';
import type { ServedObject } from '../../desired/desired-state.js';
import { terminationOf } from '../../live/observation.js';
import { describeLaterDecision, isOfLaterShare } from '../../prune/removal-plan.js';
import type { HandlerContext, Handler, ApplyResult, PendingWrite } from '../handler.js';
import { drainStep } from './drain.js';
import { hasFinalizer, isTerminating, isUnreleased } from './job-state.js';
import {
  deleteJob,
  dropFinalizer,
  updatePatch,
  orphanJob,
  patchJob,
  releasePatch,
  unreleasedManifest,
} from './job-writes.js';
import { podsLeftBy, deleteLeftoverPods, removePodFinalizers } from './pods.js';
import { isFinal } from './pushed-shares.js';
import { type ShareReading, holdOn, resultOfShare, readShare, recordShare } from './reading.js';
import type { ShareAction } from './state-machine.js';

/** Writes, and conflicts, that one share gets in one pass. The rest waits for the next. */
const STEPS = 12;
/** A Job that takes more than this to get through one write is not going to hold still. */
const CALM_STEPS = 5;

/** How each action is logged, and how a dry run shows it. */
const WRITES: Partial<Record<ShareAction, Pick<PendingWrite, 'write' | 'share'>>> = {
  Create: { write: 'Create', share: { done: 'Claiming', preview: 'start' } },
  Release: { write: 'Update', share: { done: 'Started', preview: 'start' } },
  Follow: { write: 'Repair', share: { done: 'Updated', preview: 'change' } },
  Drain: { write: 'Update', share: { preview: 'withdraw' } },
  Abandon: { write: 'Update', share: { done: 'Gave up', preview: 'withdraw' } },
  Discard: { write: 'Update', share: { done: 'Removed the unstarted', preview: 'withdraw' } },
  RemoveEarlierRun: { write: 'Update', share: { preview: 'replace' } },
  LetGoOfOtherRun: { write: 'Update', share: { done: 'Let go of another run of' } },
  DropFinalizer: { write: 'Update', share: { done: 'Reported the end of' } },
};

const STARTING: ApplyStatus = {
  applied: false,
  reason: 'Starting',
  message: 'It starts once its claim has reached the status branch.',
};

const ENDINGS: Partial<Record<string, string>> = {
  Lost: 'The Job was claimed, and nothing shows how far it got. It is not started again.',
  Expired: 'Its time to start has passed.',
  NeverStarted: 'It was withdrawn before it started.',
};

function standingOf({ action, slot, job }: ShareReading): ApplyStatus {
  if (action === 'Conflict') {
    const message =
      'A Job of this name exists that gitmada did not start for this run. It is never taken over, whatever ' +
      'conflictResolution says. Delete it, or rename the Job in the source.';
    return { applied: false, reason: 'Conflict', message };
  }
  const termination = action === 'Rest' && job && terminationOf(job);
  if (termination) return { applied: true, reason: 'Terminating', message: describeTermination(termination) };
  if (!isFinal(slot) && (action === 'Create' || (job && isUnreleased(job)))) return STARTING;
  const message = slot && ENDINGS[slot.state];
  return message ? { applied: true, reason: slot.state, message } : { applied: slot !== undefined };
}

/** The outcome, unless there is something to write and nothing forbids it. */
async function atRest(reading: ShareReading, context: HandlerContext): Promise<ApplyResult | undefined> {
  const { target, action, job } = reading;
  const standing = standingOf(reading);
  if (!WRITES[action]) {
    const isWatched = job ? context.cache.cached(target.address.type, target.key) !== undefined : action === 'Rest';
    // No watch tells when the time to start has passed.
    return { ...resultOfShare(reading, standing, context), watched: isWatched && standing !== STARTING };
  }
  const applied = standing.applied && action !== 'Follow';
  const hold = await holdOn(reading, context);
  if (hold) return resultOfShare(reading, { applied, reason: 'Held', message: hold }, context);
  if (target.work.suspended && ['Create', 'Release', 'Follow', 'RemoveEarlierRun'].includes(action)) {
    return resultOfShare(reading, { applied, reason: 'Suspended', message: 'Dispatching is suspended.' }, context);
  }
  return undefined;
}

async function removeEarlierRun(
  { target: { key }, live }: ShareReading,
  context: HandlerContext,
): Promise<ApplyStatus | void> {
  const { kube, inventory } = context;
  const formerUids = inventory.get(key)?.formerUids ?? [];
  const waiting = (text: string): ApplyStatus => ({
    applied: false,
    reason: 'Terminating',
    message: `An earlier run has to go first. ${text}`,
  });
  if (!live) {
    const [left] = await deleteLeftoverPods(key, formerUids, kube);
    return left ? waiting('Its pods are stopping.') : inventory.update(key, { formerUids: undefined });
  }
  const termination = terminationOf(live);
  if (termination && !hasFinalizer(live)) return waiting(describeTermination(termination));
  // To an agent that has been superseded without noticing, it is the later run that has another id.
  await inventory.verify();
  inventory.update(key, { formerUids: [...new Set([...formerUids, live.metadata.uid])] });
  await inventory.flush();
  await (termination ? dropFinalizer(live, kube) : deleteJob(live, kube));
}

/** Makes one write, or a few. Gives a standing if the share then has to wait. */
async function act(reading: ShareReading, busy: boolean, context: HandlerContext): Promise<ApplyStatus | void> {
  const { target, order, desired, action, job, live, slot, now } = reading;
  const { kube, inventory, lookups, probedJobs: asked } = context;
  if (action === 'RemoveEarlierRun') return removeEarlierRun(reading, context);
  if (action === 'LetGoOfOtherRun') return live && orphanJob(live, kube);
  if (!job) {
    await lookups.ensureNamespaceOf(target.key);
    await kube.create(target.address, unreleasedManifest(desired), { fieldManager: MANAGER });
  } else if (action === 'Release') {
    // With the claim in both places, either may be lost.
    await inventory.flush();
    inventory.started.assertStored(order.id);
    await patchJob(job, releasePatch(desired, job), kube);
  } else if (action === 'Follow') {
    await patchJob(job, updatePatch(desired, job, !isFinal(slot)) ?? {}, kube);
  } else if (action === 'DropFinalizer') {
    await inventory.flush();
    await dropFinalizer(job, kube);
    asked.delete(job.metadata.uid);
  } else if (action === 'Drain' && slot) {
    if (!isTerminating(job) && !hasFinalizer(job)) return act({ ...reading, action: 'Follow' }, busy, context);
    const seen = inventory.get(target.key)?.share?.pods ?? 0;
    const progress = await drainStep({ job, slot, stop: order.withdraw === 'Stop', busy, seen, asked, now, kube });
    recordShare({ ...reading, slot: progress.slot }, context);
    return progress.waiting;
  } else {
    await deleteJob(job, kube);
  }
}

/** Each write is conditional on what was read, and after each one the share is read and judged again. */
async function advance(target: ServedObject, order: ShareSpec, context: HandlerContext): Promise<ApplyResult> {
  for (let step = 1; ; step++) {
    const reading = await readShare(target, order, context);
    const outcome = await atRest(reading, context);
    if (outcome) return outcome;
    const standing =
      step === STEPS
        ? { applied: standingOf(reading).applied, reason: 'Busy', message: 'The Job keeps changing. Trying again.' }
        : await act(reading, step > CALM_STEPS, context).catch((error: unknown) => {
            const isGone = reading.live && hasReason(error, 'NotFound');
            if (!hasStatus(error, 409) && !isGone) throw error;
          });
    if (standing) {
      const slot = context.inventory.get(target.key)?.share?.slot;
      return resultOfShare({ ...reading, slot }, standing, context);
    }
  }
}

async function prepare(target: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite> {
  const order = target.work.share;
  const refuse = (reason: string, message: string): ApplyResult => ({
    report: { work: target.id, applied: false, health: 'Unknown', reason, message },
  });
  if (!order) return refuse('NoShare', 'The Work names no share, so the Job could run twice. Upgrade the hub.');
  if (!context.pushedShares.known) return refuse('Waiting', 'The status branch has to be read first.');
  const [entry, { stamp }] = [context.inventory.get(target.key), context.desiredState.snapshot];
  if (entry && isOfLaterShare(entry, target, stamp)) return refuse('Waiting', describeLaterDecision(stamp));

  const reading = await readShare(target, order, context);
  const outcome = await atRest(reading, context);
  const { slot, pushed, job } = reading;
  const before = outcome ?? resultOfShare(reading, { applied: false }, context);
  if (!job && slot?.state === 'Lost' && slot.uid !== undefined && !isFinal(pushed)) {
    // If someone took our finalizer off a Job that was being drained, its pods still have theirs.
    const pinned = (await podsLeftBy(target.key, [slot.uid], context.kube)).filter((pod) => hasFinalizer(pod));
    const run = (): Promise<ApplyResult> =>
      removePodFinalizers(pinned, context.kube).then(() => advance(target, order, context));
    if (pinned.length > 0) return { write: 'Update', share: {}, before, run };
  }
  return outcome ?? { write: 'Update', ...WRITES[reading.action], before, run: () => advance(target, order, context) };
}

/** Runs each share of a Job at most once. */
export const jobHandler: Handler = {
  prepare,
  orphan: (job, { kube }) => orphanJob(job, kube),
  dropFinalizer: (job, { kube }) => dropFinalizer(job, kube),

  // A Job's pods lose their owner if it is deleted without a cascade, which is the API's default for Jobs.
  async cleanUp(key, uids, entry, { kube }) {
    if (entry.cascade !== 'Orphan') return deleteLeftoverPods(key, uids, kube);
    await removePodFinalizers(await podsLeftBy(key, uids, kube), kube);
    return [];
  },
};
