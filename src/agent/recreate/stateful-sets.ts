import { numberAt, objectsAt, stringAt } from '../../base/json.js';
import { claimTemplateNames } from '../../api/kubernetes/recreation.js';
import type { KubeApi, LiveObject, ObjectAddress } from '../../kube/api.js';
import { CLAIMS, PODS } from '../../kube/builtin-types.js';
import { MANAGER } from '../apply/managers.js';
import { ownerUids } from '../handlers/jobs/pods.js';
import { collect } from '../live/lookups.js';

/**
 * Makes sure that no claim has the StatefulSet as its owner, and returns false while that has to wait for its
 * controller. The cascade Orphan is not enough: a garbage collector that has not seen a claim yet does not orphan it,
 * and later deletes it because its owner is gone.
 */
export async function releaseClaims(address: ObjectAddress, set: LiveObject, kube: KubeApi): Promise<boolean> {
  const { uid, resourceVersion, namespace, generation = 0 } = set.metadata;
  if (stringAt(set, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete') {
    const spec = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain' } };
    await kube.patch(address, { metadata: { resourceVersion }, spec }, { fieldManager: MANAGER });
    return false;
  }
  if (claimTemplateNames(set).length === 0) return true;
  // Until the controller has seen the policy Retain, it would put the owner references back.
  if ((numberAt(set, 'status', 'observedGeneration') ?? 0) < generation) return false;
  const owned = await collect(kube, { type: CLAIMS, namespace, metadataOnly: true }, (claim) =>
    ownerUids(claim).includes(uid) ? [claim.metadata] : [],
  );
  for (const claim of owned) {
    const ownerReferences = objectsAt(claim, 'ownerReferences').filter((owner) => owner.uid !== uid);
    const metadata = { resourceVersion: claim.resourceVersion, ownerReferences };
    await kube.patch({ type: CLAIMS, namespace, name: claim.name }, { metadata }, { fieldManager: MANAGER });
  }
  return true;
}

interface SetPod {
  readonly name: string;
  readonly uid: string;
  readonly isOwned: boolean;
  readonly isTerminating: boolean;
  readonly isReady: boolean;
  readonly claims: readonly (string | undefined)[];
}

/**
 * A running pod cannot gain a volume. After a claim template is added, the StatefulSet's controller keeps failing to
 * update the first pod that lacks the claim, and never rolls any. So this deletes those pods one at a time. It starts at
 * the lowest ordinal, because the controller does not get past the pod that it fails on, and would not replace a later
 * one. Returns true once every pod has all its claims.
 */
export async function restartPodsThatLackClaims(set: LiveObject, kube: KubeApi): Promise<boolean> {
  const { namespace, name } = set.metadata;
  const isRolledByHand =
    stringAt(set, 'spec', 'updateStrategy', 'type') === 'OnDelete' ||
    (numberAt(set, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0) > 0;
  if (isRolledByHand) return true;
  const found = await collect(kube, { type: PODS, namespace }, (pod) =>
    pod.metadata.generateName === `${name}-` ? [[pod.metadata.name, summarize(pod, set)] as const] : [],
  );
  const byName = new Map(found);
  const start = numberAt(set, 'spec', 'ordinals', 'start') ?? 0;
  const length = numberAt(set, 'spec', 'replicas') ?? 1;
  const pods = Array.from({ length }, (_, index) => byName.get(`${name}-${start + index}`));
  const next = pods.find(
    (pod) => pod && claimTemplateNames(set).some((template) => !pod.claims.includes(`${template}-${pod.name}`)),
  );
  if (!next) return true;
  const isUp = (pod: SetPod | undefined): boolean => pod !== undefined && pod.isReady && !pod.isTerminating;
  const [earlier, later] = [pods.slice(0, pods.indexOf(next)), pods.slice(pods.indexOf(next) + 1)];
  // Stopping a ready pod while another is down could cost a quorum. A missing later pod is not waited for, because the
  // controller would not create it.
  const isDue = earlier.every(isUp) && (!next.isReady || later.every((pod) => !pod || isUp(pod)));
  if (isDue && next.isOwned && !next.isTerminating)
    await kube.delete({ type: PODS, namespace, name: next.name }, { uid: next.uid, propagationPolicy: 'Background' });
  return false;
}

function summarize(pod: LiveObject, set: LiveObject): SetPod {
  const { name, uid, deletionTimestamp } = pod.metadata;
  return {
    name,
    uid,
    isOwned: ownerUids(pod).includes(set.metadata.uid),
    isTerminating: Boolean(deletionTimestamp),
    isReady: objectsAt(pod, 'status', 'conditions').some(({ type, status }) => type === 'Ready' && status === 'True'),
    claims: objectsAt(pod, 'spec', 'volumes').map((volume) => stringAt(volume, 'persistentVolumeClaim', 'claimName')),
  };
}
