import type { ShareReport } from '../../../api/protocol/jobs.js';
import { canonicalJson, numberAt, stringAt } from '../../../base/json.js';
import type { KubeApi, LiveObject } from '../../../kube/api.js';
import { hasStatus } from '../../../kube/errors.js';
import type { ApplyStatus } from '../../apply/decide-write.js';
import { TALLY, jobCondition, hasFinalizer, isFinishing, isTerminating, jobOutcome } from './job-state.js';
import { deleteBusyJob, deleteJob, jobAt, patchJob } from './job-writes.js';
import { deleteUnchanged, forEachPod, listPods, patchPod, addPodFinalizers } from './pods.js';
import { mergeShareStatus } from './pushed-shares.js';
import {
  REMOVED,
  type PodTotals,
  type PodTally,
  hasEnded,
  hasStarted,
  isTracked,
  losesItsPods,
  openPods,
  sumUp,
  tallyAfterDeletion,
  tallyBeforeDeletion,
  tallyOn,
} from './tally.js';

const BUILTIN_CONTROLLER = 'kubernetes.io/job-controller';
/** Another controller than Kubernetes' own may not answer our question, and gets this long to notice the deletion. */
const OTHER_CONTROLLER_MS = 30_000;

export interface Drain {
  readonly job: LiveObject;
  readonly slot: ShareReport;
  /** Running pods are stopped too. */
  readonly stop: boolean;
  /** It has changed under several attempts in a row. */
  readonly busy: boolean;
  /** How many pods the Job was last seen to have had. */
  readonly seen: number;
  /** The UIDs of deleted Jobs whose controller we have asked for a sign. */
  readonly asked: Set<string>;
  readonly now: number;
  readonly kube: KubeApi;
}

/** The slot after a step, and what is being waited for. Without `waiting`, the next step can follow at once. */
export interface DrainProgress {
  readonly slot: ShareReport;
  readonly waiting?: ApplyStatus;
}

const withdrawing = (message: string): ApplyStatus => ({ applied: true, reason: 'Withdrawing', message });
const FOR_CONTROLLER = withdrawing('Waiting for the Job controller to let go of the Job.');

/** One step of taking a released Job back. All that it needs to remember is on the Job and its pods. */
export async function drainStep(drain: Drain): Promise<DrainProgress> {
  const { job, slot, kube } = drain;
  const { pods, version } = await listPods(job, kube);
  if (!isTerminating(job)) return drain.busy ? beginBusy(drain, pods, version) : begin(drain, pods);

  const tally = tallyOn(job);
  if (!tally && losesItsPods(job, pods)) return { slot: { ...slot, state: 'Lost' } };
  if (tally && (await addPodFinalizers(openPods(tally, pods), kube))) return { slot };
  // Until then it may create a pod, and would take one that we remove for a failure, which can fail the whole Job.
  if (!(await controllerHasSeenDeletion(drain)) || pods.some(isTracked)) return { slot, waiting: FOR_CONTROLLER };
  if (tally) return proceed(drain, tally, pods);

  const found = tallyAfterDeletion(job, pods, drain.seen);
  if (!found) return { slot: { ...slot, state: 'Lost' } };
  await record(job, found, pods, kube);
  return { slot };
}

/** The write fails if the Job has changed since before its pods were listed, so the tally is of one moment. */
async function record(
  job: LiveObject,
  tally: PodTally,
  pods: readonly LiveObject[],
  kube: KubeApi,
): Promise<LiveObject> {
  await addPodFinalizers(openPods(tally, pods), kube);
  return patchJob(job, { metadata: { annotations: { [TALLY]: canonicalJson(tally) } } }, kube);
}

async function begin({ job, slot, kube }: Drain, pods: readonly LiveObject[]): Promise<DrainProgress> {
  const tally = tallyBeforeDeletion(job, pods);
  // A pod that is being deleted takes no new finalizer. Under the default policy it is counted within a second.
  const slipping = openPods(tally, pods).some((pod) => isTerminating(pod) && !hasFinalizer(pod));
  if (slipping && stringAt(job, 'spec', 'podReplacementPolicy') !== 'Failed') {
    return { slot, waiting: withdrawing('Waiting for the Job controller to count a pod that is being deleted.') };
  }
  await deleteJob(await record(job, tally, pods, kube), kube);
  return { slot };
}

/** A large Job may never hold still for as long as it takes to list its pods, so it is read as it was at that moment. */
async function beginBusy(
  { job, slot, kube }: Drain,
  pods: readonly LiveObject[],
  version: string,
): Promise<DrainProgress> {
  const then = await jobAt(job, version, kube);
  if (!then || isTerminating(then) || isFinishing(then) || jobOutcome(then)) return { slot };
  const tally = tallyBeforeDeletion(then, pods);
  // Pods that have changed meanwhile get their finalizer in the next step.
  await addPodFinalizers(openPods(tally, pods), kube).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
  });
  await deleteBusyJob(job, { [TALLY]: canonicalJson(tally) }, kube);
  return { slot };
}

/**
 * The controller works on a Job one round at a time, and each round restores `status.ready`. So once it has restored
 * what we cleared after the deletion, every round that could create a pod is over.
 */
async function controllerHasSeenDeletion({ job, asked, now, kube }: Drain): Promise<boolean> {
  const { uid, deletionTimestamp = '' } = job.metadata;
  if (jobOutcome(job)) return true;
  if ((stringAt(job, 'spec', 'managedBy') ?? BUILTIN_CONTROLLER) !== BUILTIN_CONTROLLER) {
    return now > Date.parse(deletionTimestamp) + OTHER_CONTROLLER_MS;
  }
  const isSet = numberAt(job, 'status', 'ready') !== undefined;
  if (asked.has(uid)) return isSet;
  if (isSet) await patchJob(job, { status: { ready: null } }, kube);
  asked.add(uid);
  return false;
}

async function proceed(drain: Drain, tally: PodTally, pods: readonly LiveObject[]): Promise<DrainProgress> {
  const { job, slot, stop, kube } = drain;
  const sum = sumUp(tally, job, pods);
  const counted = { ...slot, succeeded: sum.succeeded, failed: sum.failed };
  const alive = pods.filter((pod) => !hasEnded(pod));
  if (alive.length === 0) {
    const state = endOf(job, tally, sum);
    const finished = (state === 'Complete' || state === 'Failed') && sum.endedAt !== undefined;
    const completionTime = finished ? new Date(sum.endedAt).toISOString().replace(/\.\d+Z$/, 'Z') : undefined;
    return { slot: { ...counted, state, completionTime } };
  }

  const current = mergeShareStatus(slot, counted) ?? slot;
  const running = alive.filter((pod) => !isTerminating(pod));
  const unwanted = running.filter((pod) => stop || !hasStarted(pod));
  await forEachPod(unwanted, async (pod) => {
    const marked = await patchPod(pod, { annotations: { [REMOVED]: 'true' } }, kube);
    if (marked) await deleteUnchanged(marked, kube);
  });
  if (unwanted.length > 0) return { slot: current };
  if (running.length === 0) return { slot: current, waiting: withdrawing('Waiting for pods to stop.') };
  const message = `Waiting for ${running.length} running ${running.length === 1 ? 'pod' : 'pods'} to finish.`;
  return { slot: current, waiting: { applied: true, reason: 'Draining', message } };
}

function endOf(job: LiveObject, tally: PodTally, { succeeded, failed, exact }: PodTotals): ShareReport['state'] {
  // A work queue is done when any pod has succeeded and all have ended.
  if (jobOutcome(job) === 'Complete' || succeeded >= (numberAt(job, 'spec', 'completions') ?? 1)) return 'Complete';
  const failure = jobCondition(job, 'Failed') ?? jobCondition(job, 'FailureTarget');
  // A failure policy also matches the exit codes of pods that we stopped.
  const isOurDoing = failure?.reason === 'PodFailurePolicy' && failed === tally.failed;
  if (failure && !isOurDoing) return 'Failed';
  if (!failure && isFinishing(job)) return 'Complete';
  return exact ? 'Withdrawn' : 'Lost';
}
