import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ignoredFieldsOf } from '../../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS, FINALIZER, LABELS } from '../../../api/kubernetes/well-known.js';
import { FOLLOWED_FIELDS } from '../../../api/protocol/jobs.js';
import { type JsonObject, numberAt, objectAt, valueAt } from '../../../base/json.js';
import type { ObjectAddress, KubeApi, LiveObject } from '../../../kube/api.js';
import { JOBS } from '../../../kube/builtin-types.js';
import { MANAGER, managedFields } from '../../apply/managers.js';
import { withLiveValues } from '../../apply/retain/keep-live.js';
import { collect } from '../../live/lookups.js';
import { OWN_ANNOTATIONS, TALLY, UNRELEASED, hasFinalizer, isTerminating, isUnreleased } from './job-state.js';
import { listPods, otherFinalizers, removePodFinalizers } from './pods.js';

export interface JobPatch {
  readonly metadata?: JsonObject;
  readonly spec?: JsonObject;
  readonly status?: JsonObject;
}

const addressOf = ({ metadata: { namespace, name } }: LiveObject): ObjectAddress => ({ type: JOBS, namespace, name });

/**
 * Patches a Job, on condition that it is the one that was read and has not changed. Unlike a server-side apply, a patch
 * can never re-create a Job that has been deleted.
 */
export function patchJob(job: LiveObject, patch: JobPatch, kube: KubeApi): Promise<LiveObject> {
  const { uid, resourceVersion } = job.metadata;
  const address: ObjectAddress = { ...addressOf(job), subresource: patch.status && 'status' };
  const metadata = { ...patch.metadata, uid, resourceVersion };
  return kube.patch(address, { ...patch, metadata }, { fieldManager: MANAGER });
}

export function deleteJob(job: LiveObject, kube: KubeApi): Promise<void> {
  const { uid, resourceVersion } = job.metadata;
  return kube.delete(addressOf(job), { uid, resourceVersion, propagationPolicy: 'Background' });
}

/**
 * Annotates and deletes a Job with only its UID as a precondition, for a Job that changes so often that a
 * resourceVersion precondition keeps failing.
 */
export async function deleteBusyJob(job: LiveObject, annotations: JsonObject, kube: KubeApi): Promise<void> {
  const { uid } = job.metadata;
  await kube.patch(addressOf(job), { metadata: { uid, annotations } }, { fieldManager: MANAGER });
  await kube.delete(addressOf(job), { uid, propagationPolicy: 'Background' });
}

/** Reads the Job as it was at the resourceVersion `at`. */
export async function jobAt({ metadata }: LiveObject, at: string, kube: KubeApi): Promise<LiveObject | undefined> {
  const query = { type: JOBS, namespace: metadata.namespace, labelSelector: LABELS.fleet, at };
  const [job] = await collect(kube, query, (each) => (each.metadata.uid === metadata.uid ? [each] : []));
  return job;
}

/**
 * Removes our finalizer from the Job's pods, and then from the Job. In the other order, a crash could leave pods that
 * keep our finalizer for ever, because the agent finds pods through their Job.
 */
export async function dropFinalizer(job: LiveObject, kube: KubeApi): Promise<void> {
  await removePodFinalizers((await listPods(job, kube)).pods, kube);
  await patchJob(job, { metadata: { finalizers: otherFinalizers(job) } }, kube);
}

/**
 * Removes our label, annotations and finalizers from a Job and its pods. A Job that the agent has not yet let start
 * would stay suspended for ever, so it is deleted instead, and the next call removes its finalizer.
 */
export async function orphanJob(job: LiveObject, kube: KubeApi): Promise<void> {
  if (isUnreleased(job) && !isTerminating(job)) return deleteJob(job, kube);
  await removePodFinalizers((await listPods(job, kube)).pods, kube);
  const annotations = Object.fromEntries(OWN_ANNOTATIONS.map((name) => [name, null]));
  const metadata = { labels: { [LABELS.fleet]: null }, annotations, finalizers: otherFinalizers(job) };
  await patchJob(job, { metadata }, kube);
}

export function withShare(manifest: Manifest, id: string): Manifest {
  const annotations = { ...manifest.metadata.annotations, [ANNOTATIONS.share]: id };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

/** The Job as it is first created: suspended, marked as unreleased, and with our finalizer. */
export function unreleasedManifest(manifest: Manifest): Manifest {
  const theirs = valueAt(manifest, 'metadata', 'finalizers');
  const metadata = {
    ...manifest.metadata,
    annotations: { ...manifest.metadata.annotations, [UNRELEASED]: 'true' },
    finalizers: [...new Set(/* mutant: finalizer-on-create */ [...(Array.isArray(theirs) ? theirs : []), FINALIZER])],
  };
  return { ...manifest, metadata, spec: { ...objectAt(manifest, 'spec'), suspend: true } };
}

/**
 * The patch that lets a Job start. If the manifest itself has `suspend: true`, the Job stays suspended for Kueue or a
 * person to resume.
 */
export function releasePatch(manifest: Manifest, job: LiveObject): JobPatch {
  const { metadata, spec } = updatePatch(manifest, job, true) ?? {};
  const annotations = { ...objectAt(metadata, 'annotations'), [UNRELEASED]: null };
  return {
    metadata: { ...metadata, annotations },
    spec: { ...spec, suspend: valueAt(manifest, 'spec', 'suspend') === true },
  };
}

/**
 * The patch that makes a Job's mutable fields match its manifest, or undefined if they do. `isActive` is false once the
 * share has ended.
 */
export function updatePatch(written: Manifest, job: LiveObject, isActive: boolean): JobPatch | undefined {
  const ignored = ignoredFieldsOf(written);
  const manifest = ignored.length > 0 ? withLiveValues(written, job, ignored) : written;
  const owned = managedFields(job).filter(({ manager, subresource }) => manager === MANAGER && !subresource);
  const changesAt = (path: string[], names: readonly string[]): JsonObject | undefined => {
    const changes = names.flatMap((name): [string, JsonObject[string]][] => {
      const steps = [...path, name];
      const wanted = valueAt(manifest, ...steps) ?? undefined;
      if (wanted === valueAt(job, ...steps)) return [];
      const isOurs = owned.some((entry) => valueAt(entry, 'fieldsV1', ...steps.map((step) => `f:${step}`)));
      return wanted !== undefined || isOurs ? [[name, wanted ?? null]] : [];
    });
    return changes.length > 0 ? Object.fromEntries(changes) : undefined;
  };
  const [labels, annotations] = ['labels', 'annotations'].map((map) => {
    const names = Object.keys({ ...objectAt(job, 'metadata', map), ...objectAt(manifest, 'metadata', map) });
    return changesAt(
      ['metadata', map],
      names.filter((name) => name !== TALLY),
    );
  });
  // Parallelism is only ever raised. Lowering it makes the Job controller delete pods, and one that exits 0 just then
  // is never counted, so its work would be done twice.
  const parallelismOf = (object: Manifest): number => numberAt(object, 'spec', 'parallelism') ?? 1;
  const raises = isActive && parallelismOf(manifest) > parallelismOf(job);
  const spec = { ...changesAt(['spec'], FOLLOWED_FIELDS), ...(raises && { parallelism: parallelismOf(manifest) }) };
  const finalizers =
    /* mutant: finalizer-on-update */ isActive && !hasFinalizer(job) ? [...otherFinalizers(job), FINALIZER] : undefined;
  const differs = labels ?? annotations ?? finalizers ?? Object.keys(spec).length > 0;
  return differs ? { metadata: { labels, annotations, finalizers }, spec } : undefined;
}
