import { type ResourceKey, identityOf } from '../../../api/kubernetes/identity.js';
import { FINALIZER } from '../../../api/kubernetes/well-known.js';
import type { DeletionReport } from '../../../api/protocol/report.js';
import { type JsonObject, objectAt, objectsAt, stringAt } from '../../../base/json.js';
import type { ObjectAddress, KubeApi, LiveObject } from '../../../kube/api.js';
import { PODS } from '../../../kube/builtin-types.js';
import { hasReason, hasStatus } from '../../../kube/errors.js';
import { inParallel } from '../../../runtime/concurrency.js';
import { MANAGER } from '../../apply/managers.js';
import { collect } from '../../live/lookups.js';
import { hasFinalizer, isTerminating } from './job-state.js';

/** Kubernetes sets both. Versions before 1.27 set only the second. */
const CONTROLLER_UID_LABELS = ['batch.kubernetes.io/controller-uid', 'controller-uid'];
/** Keeps a label selector well within the length of a URL. */
const UIDS_PER_QUERY = 50;

export const ownerUids = (object: LiveObject): string[] =>
  objectsAt(object, 'metadata', 'ownerReferences').map((owner) => stringAt(owner, 'uid') ?? '');

const addressOf = ({ metadata: { namespace, name } }: LiveObject): ObjectAddress => ({ type: PODS, namespace, name });

/** A Job's own pods and those that were orphaned from it, with the resource version at which they were read. */
export async function listPods(job: LiveObject, kube: KubeApi): Promise<{ pods: LiveObject[]; version: string }> {
  const { uid, namespace } = job.metadata;
  const labels = objectAt(job, 'spec', 'selector', 'matchLabels') ?? {};
  const labelSelector = Object.keys(labels)
    .map((name) => `${name}=${stringAt(labels, name)}`)
    .join(',');
  const belongs = (pod: LiveObject): boolean => {
    const owners = ownerUids(pod);
    const madeByIt = CONTROLLER_UID_LABELS.some((label) => pod.metadata.labels?.[label] === uid);
    return owners.includes(uid) || (owners.length === 0 && madeByIt);
  };
  const pods = [];
  let version = '';
  for await (const { items, resourceVersion } of kube.list({ type: PODS, namespace, labelSelector })) {
    pods.push(...items.filter(belongs));
    version = resourceVersion;
  }
  return { pods, version };
}

/** Tries every pod before it throws, so that one that keeps changing holds up no other. */
export async function forEachPod(
  pods: readonly LiveObject[],
  task: (pod: LiveObject) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  await inParallel(
    pods,
    () => false,
    async (pod) => {
      await task(pod).catch((error: unknown) => errors.push(error));
    },
  );
  if (errors.length > 0) throw errors.find((error) => !hasStatus(error, 409)) ?? errors[0];
}

/** What is left of Jobs that no longer exist. */
export async function podsLeftBy(key: ResourceKey, uids: readonly string[], kube: KubeApi): Promise<LiveObject[]> {
  const { namespace } = identityOf(key);
  const pods = new Map<string, LiveObject>();
  for (let start = 0; start < uids.length; start += UIDS_PER_QUERY) {
    for (const label of CONTROLLER_UID_LABELS) {
      const labelSelector = `${label} in (${uids.slice(start, start + UIDS_PER_QUERY).join(',')})`;
      const found = await collect(kube, { type: PODS, namespace, labelSelector }, (pod) =>
        // Another owner has adopted it.
        ownerUids(pod).every((uid) => uids.includes(uid)) ? [pod] : [],
      );
      for (const pod of found) pods.set(pod.metadata.uid, pod);
    }
  }
  return [...pods.values()];
}

/** Throws a conflict if the pod has changed since it was read. Undefined if it has gone. */
export async function patchPod(pod: LiveObject, changes: JsonObject, kube: KubeApi): Promise<LiveObject | undefined> {
  const metadata = { ...changes, resourceVersion: pod.metadata.resourceVersion };
  try {
    return await kube.patch(addressOf(pod), { metadata }, { fieldManager: MANAGER });
  } catch (error) {
    if (hasReason(error, 'NotFound')) return undefined;
    throw error;
  }
}

/** Throws a conflict if the pod has changed since it was read, as it has if it has just started. */
export function deleteUnchanged(pod: LiveObject, kube: KubeApi): Promise<void> {
  const { uid, resourceVersion } = pod.metadata;
  return kube.delete(addressOf(pod), { uid, resourceVersion, propagationPolicy: 'Background' });
}

/** Keeps pods readable until they are counted, whoever deletes them. False if there was nothing to do. */
export async function addPodFinalizers(pods: readonly LiveObject[], kube: KubeApi): Promise<boolean> {
  const loose = pods.filter((pod) => !hasFinalizer(pod) && !isTerminating(pod));
  await forEachPod(loose, (pod) => patchPod(pod, { finalizers: [...otherFinalizers(pod), FINALIZER] }, kube));
  return loose.length > 0;
}

export async function removePodFinalizers(pods: readonly LiveObject[], kube: KubeApi): Promise<void> {
  const pinned = pods.filter((pod) => hasFinalizer(pod));
  await forEachPod(pinned, (pod) => patchPod(pod, { finalizers: otherFinalizers(pod) }, kube));
}

export const otherFinalizers = ({ metadata }: LiveObject): string[] =>
  (metadata.finalizers ?? []).filter((name) => name !== FINALIZER);

/** Deletes the pods of Jobs that are gone, and reports on those that are still there. */
export async function deleteLeftoverPods(
  key: ResourceKey,
  uids: readonly string[],
  kube: KubeApi,
): Promise<DeletionReport[]> {
  const pods = await podsLeftBy(key, uids, kube);
  await removePodFinalizers(pods, kube);
  const standing = pods.filter((pod) => !isTerminating(pod));
  await forEachPod(standing, (pod) =>
    kube.delete(addressOf(pod), { uid: pod.metadata.uid, propagationPolicy: 'Background' }),
  );
  const left = pods.length > 0 ? await podsLeftBy(key, uids, kube) : [];
  if (left.length === 0) return [];
  const finalizers = [...new Set(left.flatMap(({ metadata }) => metadata.finalizers ?? []))].sort();
  const [since] = left.flatMap(({ metadata }) => metadata.deletionTimestamp ?? []).sort();
  return [{ key, reason: 'Terminating', message: 'The Job is gone, and its pods are stopping.', finalizers, since }];
}
