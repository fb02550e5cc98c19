import { ANNOTATIONS, FINALIZER } from '../../../api/kubernetes/well-known.js';
import type { ShareCounts } from '../../../api/protocol/jobs.js';
import { type JsonObject, numberAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';

/** On a Job from its creation to its release. `suspend` cannot say that, since others may set it too. */
export const UNRELEASED = 'gitmada.io/unreleased';
/** On a Job that is being withdrawn: where the counting of its pods starts from. */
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

/** Its outcome is decided, and shows once its last pods have stopped. */
export const isFinishing = (job: LiveObject): boolean =>
  ['SuccessCriteriaMet', 'FailureTarget'].some((type) => jobCondition(job, type));

/** The Job controller lists a pod here before it adds it to the counter. */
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

/** How many pods the Job has had, at the least. */
export function podsMadeBy(job: LiveObject): number {
  const { succeeded, failed } = countsOf(job);
  return succeeded + failed + (numberAt(job, 'status', 'active') ?? 0);
}

/** It cannot have had a pod. One that someone else has resumed counts as released. */
export function isUnreleased(job: LiveObject): boolean {
  const suspended = valueAt(job, 'spec', 'suspend') === true;
  const hasRun = podsMadeBy(job) > 0 || stringAt(job, 'status', 'startTime') !== undefined;
  return annotationOf(job, UNRELEASED) !== undefined && suspended && !hasRun;
}
