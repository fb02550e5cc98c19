import pMap from 'p-map';
import { type ResourceKey, describeKey, identityOf } from '../../../api/kubernetes/identity.js';
import { FINALIZER } from '../../../api/kubernetes/well-known.js';
import { type JsonObject, objectAt, objectsAt, stringAt } from '../../../base/json.js';
import { type KubeApi, type LiveObject, MAX_CONCURRENT_REQUESTS, type ObjectAddress } from '../../../kube/api.js';
import { PODS } from '../../../kube/builtin-types.js';
import { hasReason, hasStatus } from '../../../kube/errors.js';
import { MANAGER } from '../../apply/managers.js';
import type { AgentDeletionReport } from '../../apply/results.js';
import { collect } from '../../live/lookups.js';
import { hasFinalizer, isTerminating } from './job-state.js';

/** The Job controller puts the Job's UID in both of these pod labels. Before Kubernetes 1.27 it set only the second. */
const CONTROLLER_UID_LABELS = ['batch.kubernetes.io/controller-uid', 'controller-uid'];
/** Keeps a label selector well within the length of a URL. */
const UIDS_PER_QUERY = 50;

export const ownerUids = (object: LiveObject): string[] =>
  objectsAt(object, 'metadata', 'ownerReferences').map((owner) => stringAt(owner, 'uid') ?? '');

const addressOf = ({ metadata: { namespace, name } }: LiveObject): ObjectAddress => ({ type: PODS, namespace, name });

/**
 * Lists a Job's pods, including those that have lost their owner reference. `version` is the list's resourceVersion.
 */
export async function listPods(job: LiveObject, kube: KubeApi): Promise<{ pods: LiveObject[]; version: string }> {
  const { uid, namespace } = job.metadata;
  const labels = objectAt(job, 'spec', 'selector', 'matchLabels') ?? {};
  const labelSelector = Object.keys(labels)
    .map((name) => `${name}=${stringAt(labels, name)}`)
    .join(',');
  const belongs = (pod: LiveObject): boolean => {
    const owners = ownerUids(pod);
    const hasJobLabel = CONTROLLER_UID_LABELS.some((label) => pod.metadata.labels?.[label] === uid);
    return owners.includes(uid) || (owners.length === 0 && hasJobLabel);
  };
  const pods = [];
  let version = '';
  for await (const { items, resourceVersion } of kube.list({ type: PODS, namespace, labelSelector })) {
    pods.push(...items.filter(belongs));
    version = resourceVersion;
  }
  return { pods, version };
}

/**
 * Runs `task` for every pod before it throws, so that one pod that keeps changing blocks no other. A conflict is thrown
 * only if there was no other error.
 */
export async function forEachPod(
  pods: readonly LiveObject[],
  task: (pod: LiveObject) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  await pMap(pods, (pod) => task(pod).catch((error: unknown) => errors.push(error)), {
    concurrency: MAX_CONCURRENT_REQUESTS,
  });
  if (errors.length > 0) throw errors.find((error) => !hasStatus(error, 409)) ?? errors[0];
}

/** The remaining pods of Jobs that no longer exist, found by the UIDs of those Jobs. */
export async function podsLeftBy(key: ResourceKey, uids: readonly string[], kube: KubeApi): Promise<LiveObject[]> {
  const { namespace } = identityOf(key);
  const pods = new Map<string, LiveObject>();
  for (let start = 0; start < uids.length; start += UIDS_PER_QUERY) {
    for (const label of CONTROLLER_UID_LABELS) {
      const labelSelector = `${label} in (${uids.slice(start, start + UIDS_PER_QUERY).join(',')})`;
      const found = await collect(kube, { type: PODS, namespace, labelSelector }, (pod) =>
        // Skip a pod that another owner has adopted.
        ownerUids(pod).every((uid) => uids.includes(uid)) ? [pod] : [],
      );
      for (const pod of found) pods.set(pod.metadata.uid, pod);
    }
  }
  return [...pods.values()];
}

/**
 * Patches a pod's metadata. Throws a conflict if the pod has changed since it was read. Undefined if the pod is gone.
 */
export async function patchPod(pod: LiveObject, changes: JsonObject, kube: KubeApi): Promise<LiveObject | undefined> {
  const metadata = { ...changes, resourceVersion: pod.metadata.resourceVersion };
  try {
    return await kube.patch(addressOf(pod), { metadata }, { fieldManager: MANAGER });
  } catch (error) {
    if (hasReason(error, 'NotFound')) return undefined;
    throw error;
  }
}

/**
 * Throws a conflict if the pod has changed since it was read. So a pod that has just started is not deleted as
 * unstarted.
 */
export function deleteUnchanged(pod: LiveObject, kube: KubeApi): Promise<void> {
  const { uid, resourceVersion } = pod.metadata;
  return kube.delete(addressOf(pod), { uid, resourceVersion, propagationPolicy: 'Background' });
}

/** Adds our finalizer, so that the pods stay readable until we have counted them. Returns false if no pod needed it. */
export async function addPodFinalizers(pods: readonly LiveObject[], kube: KubeApi): Promise<boolean> {
  const unprotected = pods.filter((pod) => !hasFinalizer(pod) && !isTerminating(pod));
  await forEachPod(unprotected, (pod) => patchPod(pod, { finalizers: [...otherFinalizers(pod), FINALIZER] }, kube));
  return unprotected.length > 0;
}

export async function removePodFinalizers(pods: readonly LiveObject[], kube: KubeApi): Promise<void> {
  const withFinalizer = pods.filter((pod) => hasFinalizer(pod));
  await forEachPod(withFinalizer, (pod) => patchPod(pod, { finalizers: otherFinalizers(pod) }, kube));
}

export const otherFinalizers = ({ metadata }: LiveObject): string[] =>
  (metadata.finalizers ?? []).filter((name) => name !== FINALIZER);

/** Deletes the pods of Jobs that no longer exist, and returns a report if any pod is still there. */
export async function deleteLeftoverPods(
  key: ResourceKey,
  uids: readonly string[],
  kube: KubeApi,
): Promise<AgentDeletionReport[]> {
  const pods = await podsLeftBy(key, uids, kube);
  await removePodFinalizers(pods, kube);
  const notTerminating = pods.filter((pod) => !isTerminating(pod));
  await forEachPod(notTerminating, (pod) =>
    kube.delete(addressOf(pod), { uid: pod.metadata.uid, propagationPolicy: 'Background' }),
  );
  const left = pods.length > 0 ? await podsLeftBy(key, uids, kube) : [];
  if (left.length === 0) return [];
  const finalizers = [...new Set(left.flatMap(({ metadata }) => metadata.finalizers ?? []))].sort();
  const [since] = left.flatMap(({ metadata }) => metadata.deletionTimestamp ?? []).sort();
  const message = `${describeKey(key)} is gone, and its pods are stopping.`;
  return [{ key, reason: 'Terminating', message, finalizers, since }];
}
