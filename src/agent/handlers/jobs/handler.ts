import { describeKey } from '../../../api/kubernetes/identity.js';
import type { ShareSpec } from '../../../api/protocol/jobs.js';
import { hasReason, hasStatus } from '../../../kube/errors.js';
import { normalize } from '../../apply/merge/nulls.js';
import {
  type ApplyResult,
  type ApplyStatus,
  describeHold,
  describeSuspension,
  notApplied,
} from '../../apply/results.js';
import { type ServedObject, desiredManifest } from '../../desired/desired-state.js';
import { describeLaterDecision } from '../../desired/later-decision.js';
import { DRY_RUN_WRITE, type ChangePreview } from '../../dry-run/change.js';
import { isHeld } from '../../live/observation.js';
import type { Handler, HandlerContext, PendingWrite } from '../handler.js';
import { SHARE_WRITES, type ShareWrite, performAction } from './actions.js';
import { hasFinalizer, isTerminating } from './job-state.js';
import { dropFinalizer, orphanJob } from './job-writes.js';
import { isOfLaterShare } from './later-runs.js';
import { tooOldFor } from './old-kubernetes.js';
import { deleteLeftoverPods, podsLeftBy, removePodFinalizers } from './pods.js';
import { isFinal } from './pushed-shares.js';
import { type ShareReading, readShare, recordShare } from './reading.js';
import { applyStatusOf, previewShareResult, resultOfShare, shareEndEvent } from './results.js';

/** How many steps, including those that end in a conflict, one share gets in a pass. The next pass continues. */
const MOST_STEPS = 12;
/**
 * After this many steps in one pass, the Job counts as changing too often for a resourceVersion precondition, and a
 * drain then uses only its UID as the precondition.
 */
const STEPS_UNTIL_BUSY = 5;

/** Runs each share of a Job at most once. state-machine.ts has the rules. */
export const jobHandler: Handler = {
  prepare,
  eventOnChange: shareEndEvent,
  previewResult: previewShareResult,
  writesWithoutApply: true,
  orphan: (job, { kube }) => orphanJob(job, kube),
  dropFinalizer: (job, { kube }) => dropFinalizer(job, kube),

  // The agent deletes a Job's pods itself. If someone deleted the Job without a cascade, which is the API's default
  // for Jobs, the pods have lost their owner and the garbage collector leaves them.
  async cleanUp(key, uids, entry, { kube }) {
    if (entry.cascade !== 'Orphan') return deleteLeftoverPods(key, uids, kube);
    await removePodFinalizers(await podsLeftBy(key, uids, kube), kube);
    return [];
  },
};

async function prepare(desired: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite> {
  const { key, work } = desired;
  const { share } = work;
  const name = describeKey(key);
  if (!share) {
    const message = `The Work of ${name} has no share id, so the Job could run twice and is not started. Upgrade the hub.`;
    return notApplied(desired, 'NoShare', message);
  }
  if (!context.pushedShares.known) {
    const message = `${name} waits until the agent has read the status branch, which shows whether the Job has already run.`;
    return notApplied(desired, 'Waiting', message);
  }
  const entry = context.inventory.get(key);
  const { stamp } = context.desiredState.snapshot;
  if (entry && isOfLaterShare(entry, desired, stamp))
    return notApplied(desired, 'Waiting', describeLaterDecision(key, stamp));

  const reading = await readShare(desired, share, context);
  const next = await resultOrWrite(reading, context);
  const before = 'report' in next ? next : resultOfShare(reading, { applied: false }, context);
  const podCleanUp = await prepareLostPodCleanUp(reading, before, context);
  if (podCleanUp) return podCleanUp;
  if ('report' in next) return next;
  return {
    kind: next.kind,
    before,
    run: () => advance(desired, share, context),
    preview: (signal) => previewWrite(reading, next, context, signal),
    noticeOf: () => (next.log === undefined ? undefined : { log: next.log, event: next.event?.(name) }),
  };
}

/**
 * If someone removed our finalizer from a Job during a drain, the Job is gone but its pods still have our finalizer,
 * and could never be deleted. Returns the write that removes it from them, if any is needed.
 */
async function prepareLostPodCleanUp(
  { desired, share, status, pushed, job }: ShareReading,
  before: ApplyResult,
  context: HandlerContext,
): Promise<PendingWrite | undefined> {
  if (job || status?.state !== 'Lost' || status.uid === undefined || isFinal(pushed)) return undefined;
  const pods = (await podsLeftBy(desired.key, [status.uid], context.kube)).filter((pod) => hasFinalizer(pod));
  if (pods.length === 0) return undefined;
  return {
    kind: 'Update',
    before,
    run: () => removePodFinalizers(pods, context.kube).then(() => advance(desired, share, context)),
    preview: () => Promise.resolve(undefined),
    noticeOf: () => undefined,
  };
}

/** The write that the share needs. If it needs none, or a hold or a suspension forbids it, the result to report. */
async function resultOrWrite(reading: ShareReading, context: HandlerContext): Promise<ApplyResult | ShareWrite> {
  const { desired, action, job } = reading;
  const applyStatus = applyStatusOf(reading);
  const write = SHARE_WRITES[action];
  if (!write) {
    const isWatched = job ? context.cache.cached(desired.address.type, desired.key) !== undefined : action === 'None';
    // A Job that waits to start is requeued even if it is watched, because no watch event arrives when its starting
    // deadline passes.
    return { ...resultOfShare(reading, applyStatus, context), watched: isWatched && applyStatus.reason !== 'Starting' };
  }
  const tooOld = tooOldFor(reading, context.catalog);
  if (tooOld) return resultOnOldKubernetes(reading, tooOld, context);
  const applied = applyStatus.applied && action !== 'Sync';
  const held = await holdOn(reading, context);
  if (held) return resultOfShare(reading, { applied, reason: 'Held', message: describeHold(desired, held) }, context);
  if (desired.work.suspended && write.obeysSuspension)
    return resultOfShare(reading, { applied, reason: 'Suspended', message: describeSuspension(desired) }, context);
  return write;
}

/** A Job that someone has deleted can never finish. If its pods cannot be counted either, its share is lost. */
function resultOnOldKubernetes(reading: ShareReading, tooOld: ApplyStatus, context: HandlerContext): ApplyResult {
  const { job, status } = reading;
  if (!job || !status || !isTerminating(job)) return resultOfShare(reading, tooOld, context);
  const lost: ShareReading = { ...reading, status: { ...status, state: 'Lost' }, action: 'AwaitPush' };
  recordShare(lost, context);
  return resultOfShare(lost, applyStatusOf(lost), context);
}

async function holdOn(
  { desired, live }: ShareReading,
  { lookups }: HandlerContext,
): Promise<'object' | 'namespace' | undefined> {
  if (live && isHeld(live)) return 'object';
  return (await lookups.namespaceOf(desired.key)) === 'Held' ? 'namespace' : undefined;
}

/**
 * Takes steps until the share has to wait. Each write has a precondition, and the Job is read again before each step.
 */
async function advance(desired: ServedObject, share: ShareSpec, context: HandlerContext): Promise<ApplyResult> {
  for (let step = 1; ; step++) {
    const reading = await readShare(desired, share, context);
    const next = await resultOrWrite(reading, context);
    if ('report' in next) return next;
    const waiting =
      step === MOST_STEPS
        ? busy(reading)
        : await performAction(reading, step > STEPS_UNTIL_BUSY, context).catch((error: unknown) => {
            const isGone = reading.live && hasReason(error, 'NotFound');
            if (!hasStatus(error, 409) && !isGone) throw error;
          });
    if (waiting) {
      const status = context.inventory.get(desired.key)?.share?.slot;
      return resultOfShare({ ...reading, status }, waiting, context);
    }
  }
}

function busy(reading: ShareReading): ApplyStatus {
  const message = `${describeKey(reading.desired.key)} changed during each attempt to write it. The agent will try again.`;
  return { applied: applyStatusOf(reading).applied, reason: 'Busy', message };
}

async function previewWrite(
  { desired, share }: ShareReading,
  { kind, preview }: ShareWrite,
  { options, lookups }: HandlerContext,
  signal: AbortSignal,
): Promise<ChangePreview | undefined> {
  if (kind === 'Create' && (await lookups.namespaceOf(desired.key)) !== 'Missing') {
    await options.kube.create(desired.address, normalize(desiredManifest(desired)), DRY_RUN_WRITE, signal);
  }
  const stopsPods = preview?.action === 'withdraw' && share.withdraw === 'Stop';
  return stopsPods ? { ...preview, details: [...preview.details, 'Running pods would be stopped.'] } : preview;
}
