// The Kubernetes writes that carry out each action that state-machine.ts chooses for a share: this cluster's part of a
// Job run.
import { describeKey } from '../../../api/kubernetes/identity.js';
import type { LiveObject } from '../../../kube/api.js';
import { type WriteKind, describeTermination } from '../../apply/decide-write.js';
import { MANAGER } from '../../apply/managers.js';
import { normalize } from '../../apply/merge/nulls.js';
import type { ApplyStatus } from '../../apply/results.js';
import type { ChangePreview } from '../../dry-run/change.js';
import { terminationOf } from '../../live/observation.js';
import type { AgentEvent } from '../../report/events.js';
import type { HandlerContext } from '../handler.js';
import { drainStep } from './drain.js';
import { hasFinalizer, isTerminating } from './job-state.js';
import {
  deleteJob,
  dropFinalizer,
  orphanJob,
  patchJob,
  releasePatch,
  unreleasedManifest,
  updatePatch,
} from './job-writes.js';
import { deleteLeftoverPods } from './pods.js';
import { isFinal } from './pushed-shares.js';
import { type ShareReading, recordShare } from './reading.js';
import type { ShareAction } from './state-machine.js';

export interface ShareWrite {
  readonly kind: WriteKind;
  /** The write waits while the Job's policy suspends dispatching. Withdrawing and cleaning up go on regardless. */
  readonly obeysSuspension: boolean;
  /**
   * The log message after the write. Absent for an action that is repeated while the agent waits for pods, because a
   * logged write also resets the requeue backoff, and the agent would poll at full speed.
   */
  readonly log?: string;
  readonly event?: (name: string) => AgentEvent;
  readonly preview?: ChangePreview;
}

const START: ChangePreview = { action: 'start', details: [] };
const WITHDRAW: ChangePreview = { action: 'withdraw', details: ['No further pod would start.'] };

/** How each action is announced and previewed. Undefined for the actions that write nothing. */
export const SHARE_WRITES: Record<ShareAction, ShareWrite | undefined> = {
  Create: { kind: 'Create', obeysSuspension: true, log: 'Created the Job, suspended', preview: START },
  Release: {
    kind: 'Update',
    obeysSuspension: true,
    log: 'Started the Job',
    event: (name) => ({ reason: 'JobStarted', message: `Recorded the start of ${name} in git, and let the Job start` }),
    preview: START,
  },
  Sync: {
    kind: 'Repair',
    obeysSuspension: true,
    log: 'Updated the Job',
    event: (name) => ({ reason: 'Updated', message: `Updated ${name} to match its Work` }),
    preview: { action: 'change', details: ["The Job's parallelism, time limits, labels or annotations would change."] },
  },
  RemoveEarlierRun: {
    kind: 'Update',
    obeysSuspension: true,
    preview: { action: 'replace', details: ['An earlier run of this name would be deleted first, with its pods.'] },
  },
  Drain: { kind: 'Update', obeysSuspension: false, preview: WITHDRAW },
  Abandon: { kind: 'Update', obeysSuspension: false, log: 'Withdrew the Job before it started', preview: WITHDRAW },
  Discard: { kind: 'Update', obeysSuspension: false, log: 'Deleted a Job that must not start', preview: WITHDRAW },
  OrphanOtherRun: { kind: 'Update', obeysSuspension: false, log: 'Orphaned another run of the Job' },
  DropFinalizer: { kind: 'Update', obeysSuspension: false, log: "Reported the Job's end, and removed its finalizer" },
  AwaitPush: undefined,
  Conflict: undefined,
  None: undefined,
};

/**
 * Makes the writes of one action. Returns a status if the share must now wait, and nothing if the next step can follow
 * at once. `isBusy` says that the Job has changed during several attempts in a row.
 */
export async function performAction(
  reading: ShareReading,
  isBusy: boolean,
  context: HandlerContext,
): Promise<ApplyStatus | void> {
  const { desired, share, manifest, action, job, live, status } = reading;
  const { kube, inventory, lookups, probedJobs } = context;
  if (action === 'RemoveEarlierRun') return removeEarlierRun(reading, context);
  if (action === 'OrphanOtherRun') return live && orphanJob(live, kube);
  if (!job) {
    await lookups.ensureNamespaceOf(desired.key);
    await kube.create(desired.address, unreleasedManifest(normalize(manifest)), { fieldManager: MANAGER });
  } else if (action === 'Release') {
    // The claim, which records that this cluster starts the Job, is already on the status branch. Store it in the
    // cluster too before resuming the Job, so that losing either copy cannot make the Job run twice.
    await inventory.flush();
    inventory.started.assertStored(share.id);
    await patchJob(job, releasePatch(manifest, job), kube);
  } else if (action === 'Sync') {
    await syncJob(job, reading, context);
  } else if (action === 'DropFinalizer') {
    await inventory.flush();
    await dropFinalizer(job, kube);
    probedJobs.delete(job.metadata.uid);
  } else if (action === 'Drain' && status) {
    return drainJob({ ...reading, job, status }, isBusy, context);
  } else {
    await deleteJob(job, kube);
  }
}

async function syncJob(job: LiveObject, { manifest, status }: ShareReading, { kube }: HandlerContext): Promise<void> {
  await patchJob(job, updatePatch(manifest, job, !isFinal(status)) ?? {}, kube);
}

async function drainJob(
  reading: ShareReading & { readonly job: LiveObject; readonly status: NonNullable<ShareReading['status']> },
  isBusy: boolean,
  context: HandlerContext,
): Promise<ApplyStatus | void> {
  const { desired, share, job, status, now } = reading;
  const { kube, inventory, probedJobs } = context;
  // A drain deletes the Job, and needs our finalizer to keep it readable. If someone has removed the finalizer, put it
  // back first.
  if (!isTerminating(job) && !hasFinalizer(job)) return syncJob(job, reading, context);
  const podsSeen = inventory.get(desired.key)?.share?.pods ?? 0;
  const stopsRunningPods = share.withdraw === 'Stop';
  const progress = await drainStep({ job, status, stopsRunningPods, isBusy, podsSeen, probedJobs, now, kube });
  recordShare({ ...reading, status: progress.status }, context);
  return progress.waiting;
}

/** One step towards freeing the Job's name: deletes the earlier run's Job, then its finalizer, then its pods. */
async function removeEarlierRun(
  { desired: { key }, live }: ShareReading,
  { kube, inventory }: HandlerContext,
): Promise<ApplyStatus | void> {
  const formerUids = inventory.get(key)?.formerUids ?? [];
  const waiting = (detail: string): ApplyStatus => ({
    applied: false,
    reason: 'Terminating',
    message: `${describeKey(key)} starts once an earlier run of that name is gone. ${detail}`,
  });
  if (!live) {
    const [left] = await deleteLeftoverPods(key, formerUids, kube);
    return left ? waiting("That run's pods are stopping.") : inventory.update(key, { formerUids: undefined });
  }
  const termination = terminationOf(live);
  if (termination && !hasFinalizer(live)) return waiting(describeTermination('That run', termination));
  // Make sure that this agent still leads. An agent that has lost the Lease without noticing still has an old commit,
  // so it would mistake the new leader's Job for an earlier run, and delete it.
  await inventory.verify();
  inventory.update(key, { formerUids: [...new Set([...formerUids, live.metadata.uid])] });
  await inventory.flush();
  await (termination ? dropFinalizer(live, kube) : deleteJob(live, kube));
}
