// What the Job protocol needs from Kubernetes. A step that an older cluster cannot take safely is not taken.
import { describeKey } from '../../../api/kubernetes/identity.js';
import type { LiveObject } from '../../../kube/api.js';
import type { Catalog } from '../../../kube/catalog.js';
import type { ApplyStatus } from '../../apply/results.js';
import { annotationOf } from './job-state.js';
import type { ShareReading } from './reading.js';

/** Before this minor version `spec.suspend` is dropped or refused, so a Job would start before its claim is in git. */
const SUSPENDS_JOBS = 22;
/** From this version on, the Job controller sets `status.ready`, and keeps a finalizer on pods until it counts them. */
const TRACKS_NEW_JOBS = 25;
/** Until this version, the controller does that only for a Job that it has annotated at creation. */
const TRACKS_ALL_JOBS = 27;
const TRACKING = 'batch.kubernetes.io/job-tracking';

/** Whether a drain can tell which pods the Job's counters include. Without that, finished work would be done again. */
function canCountPods(job: LiveObject, catalog: Catalog): boolean {
  if (!catalog.isOlderThan(TRACKS_ALL_JOBS)) return true;
  return !catalog.isOlderThan(TRACKS_NEW_JOBS) && annotationOf(job, TRACKING) !== undefined;
}

/** The status to report instead of taking the share's next step, if the cluster is too old for that step. */
export function tooOldFor({ desired, action, job }: ShareReading, catalog: Catalog): ApplyStatus | undefined {
  const [name, reason] = [describeKey(desired.key), 'KubernetesTooOld' as const];
  if ((action === 'Create' || action === 'RemoveEarlierRun') && catalog.isOlderThan(SUSPENDS_JOBS)) {
    const message = `${name} is not started, because Kubernetes before 1.${SUSPENDS_JOBS} cannot suspend a Job, and it could run twice. Upgrade the cluster, or place the Job elsewhere.`;
    return { applied: false, reason, message };
  }
  if (action !== 'Drain' || !job || canCountPods(job, catalog)) return undefined;
  const message = `${name} runs to its end instead of being withdrawn, because it began on Kubernetes before 1.${TRACKS_NEW_JOBS}, where its pods cannot be counted exactly. Wait for the Job, or remove it from the source.`;
  return { applied: true, reason, message };
}
