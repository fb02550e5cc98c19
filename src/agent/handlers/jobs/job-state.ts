import { ANNOTATIONS, FINALIZER } from '../../../api/kubernetes/well-known.js';
import type { ShareCounts } from '../../../api/protocol/jobs.js';
import { type JsonObject, numberAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';

/**
 * The annotation that a Job has from its creation until the agent "releases" it, that is, lets it start. `spec.suspend`
 * alone cannot show this, since users and queueing controllers set that field too.
 */
export const UNRELEASED = 'gitmada.io/unreleased';
/** Holds the `PodTally` of a Job that is being withdrawn, as JSON. */
export const TALLY = 'gitmada.io/tally';
export const OWN_ANNOTATIONS = [ANNOTATIONS.share, UNRELEASED, TALLY];

export const annotationOf = (object: LiveObject, name: string): string | undefined =>
  stringAt(object, 'metadata', 'annotations', name);

export const isTerminating = ({ metadata }: LiveObject): boolean => metadata.deletionTimestamp !== undefined;

export const hasFinalizer = ({ metadata }: LiveObject, name = FINALIZER): boolean =>
  metadata.finalizers?.includes(name) ?? false;

export const jobCondition = (job: LiveObject, type: string): JsonObject | undefined =>
  objectsAt(job, 'status', 'conditions').find((condition) => condition.type === type && condition.status === 'True');

export function jobOutcome(job: LiveObject): 'Complete' | 'Failed' | undefined {
  return (['Complete', 'Failed'] as const).find((type) => jobCondition(job, type));
}

/** The Job's outcome is decided. It gets the condition Complete or Failed once its last pods have stopped. */
export const isFinishing = (job: LiveObject): boolean =>
  ['SuccessCriteriaMet', 'FailureTarget'].some((type) => jobCondition(job, type));

/** The Job controller lists an ended pod in `uncountedTerminatedPods` before it adds the pod to the counter. */
export function uncountedUids(job: LiveObject, how: 'succeeded' | 'failed'): string[] {
  const uids = valueAt(job, 'status', 'uncountedTerminatedPods', how);
  return Array.isArray(uids) ? uids.filter((uid) => typeof uid === 'string') : [];
}

export function countsOf(job: LiveObject): ShareCounts & { succeeded: number; failed: number } {
  const count = (how: 'succeeded' | 'failed'): number =>
    (numberAt(job, 'status', how) ?? 0) + uncountedUids(job, how).length;
  return {
    uid: job.metadata.uid,
    succeeded: count('succeeded'),
    failed: count('failed'),
    startTime: stringAt(job, 'status', 'startTime'),
    completionTime:
      stringAt(job, 'status', 'completionTime') ?? stringAt(jobCondition(job, 'Failed'), 'lastTransitionTime'),
  };
}

/** A lower bound on the number of pods that the Job has had. */
export function podsMadeBy(job: LiveObject): number {
  const { succeeded, failed } = countsOf(job);
  return succeeded + failed + (numberAt(job, 'status', 'active') ?? 0);
}

/**
 * Whether the Job still waits for the agent to start it, and so has never had a pod. False if someone else has resumed
 * it.
 */
export function isUnreleased(job: LiveObject): boolean {
  const suspended = valueAt(job, 'spec', 'suspend') === true;
  const hasRun = podsMadeBy(job) > 0 || stringAt(job, 'status', 'startTime') !== undefined;
  return annotationOf(job, UNRELEASED) !== undefined && suspended && !hasRun;
}
