import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS, FINALIZER, LABELS } from '../../../api/kubernetes/well-known.js';
import { type JsonObject, numberAt, objectAt, valueAt } from '../../../base/json.js';
import type { ObjectAddress, KubeApi, LiveObject } from '../../../kube/api.js';
import { JOBS } from '../../../kube/builtin-types.js';
import { MANAGER, managedFields } from '../../apply/managers.js';
import { collect } from '../../live/lookups.js';
import { OWN_ANNOTATIONS, TALLY, UNRELEASED, hasFinalizer, isTerminating, isUnreleased } from './job-state.js';
import { listPods, otherFinalizers, removePodFinalizers } from './pods.js';

const FOLLOWED_FIELDS = ['ttlSecondsAfterFinished', 'activeDeadlineSeconds'];

export interface JobPatch {
  readonly metadata?: JsonObject;
  readonly spec?: JsonObject;
  readonly status?: JsonObject;
}

const addressOf = ({ metadata: { namespace, name } }: LiveObject): ObjectAddress => ({ type: JOBS, namespace, name });

/** A patch cannot create a Job, and this one is refused unless it finds the very Job that was read, unchanged. */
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

/** Annotates a Job and deletes it, however it has changed since it was read. */
export async function deleteBusyJob(job: LiveObject, annotations: JsonObject, kube: KubeApi): Promise<void> {
  const { uid } = job.metadata;
  await kube.patch(addressOf(job), { metadata: { uid, annotations } }, { fieldManager: MANAGER });
  await kube.delete(addressOf(job), { uid, propagationPolicy: 'Background' });
}

/** The Job as it was at a resource version. */
export async function jobAt({ metadata }: LiveObject, at: string, kube: KubeApi): Promise<LiveObject | undefined> {
  const query = { type: JOBS, namespace: metadata.namespace, labelSelector: LABELS.fleet, at };
  const [job] = await collect(kube, query, (each) => (each.metadata.uid === metadata.uid ? [each] : []));
  return job;
}

/** The pods go first, since only the Job leads us to them. */
export async function dropFinalizer(job: LiveObject, kube: KubeApi): Promise<void> {
  await removePodFinalizers((await listPods(job, kube)).pods, kube);
  await patchJob(job, { metadata: { finalizers: otherFinalizers(job) } }, kube);
}

/** One step towards leaving a Job free of us. One that was never released would stay suspended for ever, so it goes. */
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

/** The body of the POST. */
export function unreleasedManifest(desired: Manifest): Manifest {
  const theirs = valueAt(desired, 'metadata', 'finalizers');
  const metadata = {
    ...desired.metadata,
    annotations: { ...desired.metadata.annotations, [UNRELEASED]: 'true' },
    finalizers: [...new Set(/* mutant: finalizer-on-create */ [...(Array.isArray(theirs) ? theirs : []), FINALIZER])],
  };
  return { ...desired, metadata, spec: { ...objectAt(desired, 'spec'), suspend: true } };
}

/** A Job that is written as suspended is left for its queue, or its owner, to resume. */
export function releasePatch(desired: Manifest, job: LiveObject): JobPatch {
  const { metadata, spec } = updatePatch(desired, job, true) ?? {};
  const annotations = { ...objectAt(metadata, 'annotations'), [UNRELEASED]: null };
  return {
    metadata: { ...metadata, annotations },
    spec: { ...spec, suspend: valueAt(desired, 'spec', 'suspend') === true },
  };
}

/** What brings the fields that may change in step with the Work, if any is out of step. */
export function updatePatch(desired: Manifest, job: LiveObject, active: boolean): JobPatch | undefined {
  const owned = managedFields(job).filter(({ manager, subresource }) => manager === MANAGER && !subresource);
  const changesAt = (path: string[], names: readonly string[]): JsonObject | undefined => {
    const changes = names.flatMap((name): [string, JsonObject[string]][] => {
      const steps = [...path, name];
      const wanted = valueAt(desired, ...steps) ?? undefined;
      if (wanted === valueAt(job, ...steps)) return [];
      const isOurs = owned.some((entry) => valueAt(entry, 'fieldsV1', ...steps.map((step) => `f:${step}`)));
      return wanted !== undefined || isOurs ? [[name, wanted ?? null]] : [];
    });
    return changes.length > 0 ? Object.fromEntries(changes) : undefined;
  };
  const [labels, annotations] = ['labels', 'annotations'].map((map) => {
    const names = Object.keys({ ...objectAt(job, 'metadata', map), ...objectAt(desired, 'metadata', map) });
    return changesAt(
      ['metadata', map],
      names.filter((name) => name !== TALLY),
    );
  });
  // Lowering it would kill pods, and one that exits 0 just then is never counted.
  const parallelismOf = (object: Manifest): number => numberAt(object, 'spec', 'parallelism') ?? 1;
  const raises = active && parallelismOf(desired) > parallelismOf(job);
  const spec = { ...changesAt(['spec'], FOLLOWED_FIELDS), ...(raises && { parallelism: parallelismOf(desired) }) };
  const finalizers =
    /* mutant: finalizer-on-update */ active && !hasFinalizer(job) ? [...otherFinalizers(job), FINALIZER] : undefined;
  const differs = labels ?? annotations ?? finalizers ?? Object.keys(spec).length > 0;
  return differs ? { metadata: { labels, annotations, finalizers }, spec } : undefined;
}
