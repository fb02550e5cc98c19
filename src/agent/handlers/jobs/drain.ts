// Withdraws a running Job with an exact count of its successes, so that the hub can schedule exactly the rest
// elsewhere. The agent stores a tally of the Job's pods on the Job, and deletes the Job, which our finalizer keeps
// readable. That stops the Job controller from creating pods without stopping those that run. The agent then counts the
// pods as they end. This process is called a "drain".
import { describeResource } from '../../../api/kubernetes/identity.js';
import type { ShareReport } from '../../../api/protocol/jobs.js';
import { canonicalJson, numberAt, stringAt } from '../../../base/json.js';
import { plural } from '../../../base/words.js';
import type { KubeApi, LiveObject } from '../../../kube/api.js';
import { hasStatus } from '../../../kube/errors.js';
import type { ApplyStatus } from '../../apply/results.js';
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
/**
 * To learn that the Job controller has seen a Job's deletion, the agent clears `status.ready` and waits for it to be
 * set again. A controller other than the built-in one may never set it, so the agent waits this long instead.
 */
const OTHER_CONTROLLER_MS = 30_000;

export interface Drain {
  readonly job: LiveObject;
  readonly status: ShareReport;
  /** Delete running pods too, instead of letting them finish. */
  readonly stopsRunningPods: boolean;
  /** The Job has changed during several attempts in a row to write it. */
  readonly isBusy: boolean;
  /** The most pods that the Job is known to have had. */
  readonly podsSeen: number;
  /**
   * The UIDs of deleted Jobs whose `status.ready` we cleared, to learn when the Job controller has seen the deletion.
   */
  readonly probedJobs: Set<string>;
  readonly now: number;
  readonly kube: KubeApi;
}

/** The share's status after a step. Without `waiting`, the next step can follow at once. */
export interface DrainProgress {
  readonly status: ShareReport;
  readonly waiting?: ApplyStatus;
}

function waitingFor(job: LiveObject, awaited: string, reason: 'Withdrawing' | 'Draining' = 'Withdrawing'): ApplyStatus {
  const name = describeResource({ ...job.metadata, kind: 'Job' });
  return { applied: true, reason, message: `${name} is being withdrawn from this cluster, and waits for ${awaited}.` };
}

/** Takes one step of a drain. The drain's state is stored on the Job and its pods, so it continues after a restart. */
export async function drainStep(drain: Drain): Promise<DrainProgress> {
  const { job, status, kube } = drain;
  const { pods, version } = await listPods(job, kube);
  if (!isTerminating(job)) return drain.isBusy ? beginOnBusyJob(drain, pods, version) : begin(drain, pods);

  const tally = tallyOn(job);
  if (!tally && losesItsPods(job, pods)) return { status: { ...status, state: 'Lost' } };
  if (tally && (await addPodFinalizers(openPods(tally, pods), kube))) return { status };
  // Wait until the Job controller has seen the deletion. Before that it may still create a pod, and it would count a
  // pod that we delete as a failure, which can fail the whole Job.
  if (!(await controllerHasSeenDeletion(drain)) || pods.some(isTracked))
    return { status, waiting: waitingFor(job, 'the Job controller to notice that the Job was deleted') };
  if (tally) return waitForPods(drain, tally, pods);

  const rebuilt = tallyAfterDeletion(job, pods, drain.podsSeen);
  if (!rebuilt) return { status: { ...status, state: 'Lost' } };
  await storeTally(job, rebuilt, pods, kube);
  return { status };
}

/**
 * Puts our finalizer on the pods that are not counted yet, and stores the tally in an annotation on the Job. The patch
 * fails if the Job has changed since before its pods were listed, so the Job's counters and the pods agree.
 */
async function storeTally(
  job: LiveObject,
  tally: PodTally,
  pods: readonly LiveObject[],
  kube: KubeApi,
): Promise<LiveObject> {
  await addPodFinalizers(openPods(tally, pods), kube);
  return patchJob(job, { metadata: { annotations: { [TALLY]: canonicalJson(tally) } } }, kube);
}

async function begin({ job, status, kube }: Drain, pods: readonly LiveObject[]): Promise<DrainProgress> {
  const tally = tallyBeforeDeletion(job, pods);
  // A terminating pod cannot get our finalizer, so it could vanish uncounted. Wait for the Job controller to count it,
  // which takes under a second unless `podReplacementPolicy` is `Failed`.
  const mayVanishUncounted = openPods(tally, pods).some((pod) => isTerminating(pod) && !hasFinalizer(pod));
  if (mayVanishUncounted && stringAt(job, 'spec', 'podReplacementPolicy') !== 'Failed') {
    return { status, waiting: waitingFor(job, 'the Job controller to count a terminating pod') };
  }
  await deleteJob(await storeTally(job, tally, pods, kube), kube);
  return { status };
}

/**
 * Begins the drain of a large Job that changes faster than its pods can be listed. The Job is read as it was at the pod
 * list's resourceVersion, so that its counters and the pods agree.
 */
async function beginOnBusyJob(
  { job, status, kube }: Drain,
  pods: readonly LiveObject[],
  version: string,
): Promise<DrainProgress> {
  const jobThen = await jobAt(job, version, kube);
  if (!jobThen || isTerminating(jobThen) || isFinishing(jobThen) || jobOutcome(jobThen)) return { status };
  const tally = tallyBeforeDeletion(jobThen, pods);
  // A pod that has changed since the list gets its finalizer in the next step.
  await addPodFinalizers(openPods(tally, pods), kube).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
  });
  await deleteBusyJob(job, { [TALLY]: canonicalJson(tally) }, kube);
  return { status };
}

/**
 * The Job controller syncs a Job one pass at a time, and each pass sets `status.ready`. So we clear that field after
 * the deletion. Once it is back, every pass that began before the deletion, and could create a pod, has ended.
 */
async function controllerHasSeenDeletion({ job, probedJobs, now, kube }: Drain): Promise<boolean> {
  const { uid, deletionTimestamp = '' } = job.metadata;
  if (jobOutcome(job)) return true;
  if ((stringAt(job, 'spec', 'managedBy') ?? BUILTIN_CONTROLLER) !== BUILTIN_CONTROLLER) {
    return now > Date.parse(deletionTimestamp) + OTHER_CONTROLLER_MS;
  }
  const isSet = numberAt(job, 'status', 'ready') !== undefined;
  if (probedJobs.has(uid)) return isSet;
  if (isSet) await patchJob(job, { status: { ready: null } }, kube);
  probedJobs.add(uid);
  return false;
}

/** Deletes the pods that must not go on, and returns the final status once every pod has ended. */
async function waitForPods(drain: Drain, tally: PodTally, pods: readonly LiveObject[]): Promise<DrainProgress> {
  const { job, status, stopsRunningPods, kube } = drain;
  const totals = sumUp(tally, job, pods);
  const counted = { ...status, succeeded: totals.succeeded, failed: totals.failed };
  const alive = pods.filter((pod) => !hasEnded(pod));
  if (alive.length === 0) {
    const state = finalStateOf(job, tally, totals);
    const finished = (state === 'Complete' || state === 'Failed') && totals.endedAt !== undefined;
    const completionTime = finished ? new Date(totals.endedAt).toISOString().replace(/\.\d+Z$/, 'Z') : undefined;
    return { status: { ...counted, state, completionTime } };
  }

  const current = mergeShareStatus(status, counted) ?? status;
  const running = alive.filter((pod) => !isTerminating(pod));
  const unwanted = running.filter((pod) => stopsRunningPods || !hasStarted(pod));
  await forEachPod(unwanted, async (pod) => {
    const marked = await patchPod(pod, { annotations: { [REMOVED]: 'true' } }, kube);
    if (marked) await deleteUnchanged(marked, kube);
  });
  if (unwanted.length > 0) return { status: current };
  if (running.length === 0) return { status: current, waiting: waitingFor(job, 'its pods to stop') };
  return {
    status: current,
    waiting: waitingFor(job, `${plural(running.length, 'running pod')} to finish`, 'Draining'),
  };
}

function finalStateOf(job: LiveObject, tally: PodTally, { succeeded, failed, exact }: PodTotals): ShareReport['state'] {
  // A Job without `completions` is a work queue, which is complete when one pod has succeeded and all have ended.
  if (jobOutcome(job) === 'Complete' || succeeded >= (numberAt(job, 'spec', 'completions') ?? 1)) return 'Complete';
  const failure = jobCondition(job, 'Failed') ?? jobCondition(job, 'FailureTarget');
  // A pod failure policy also matches the exit codes of pods that we deleted. That is not a failure of the Job.
  const isCausedByUs = failure?.reason === 'PodFailurePolicy' && failed === tally.failed;
  if (failure && !isCausedByUs) return 'Failed';
  if (!failure && isFinishing(job)) return 'Complete';
  return exact ? 'Withdrawn' : 'Lost';
}
