// A workload that is recreated with the cascade Orphan leaves its pods or ReplicaSets running. The new workload adopts
// those that its selector matches, and replaces them by its update strategy.
import { type Manifest, type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { type LabelSelector, matchesLabels } from '../../api/kubernetes/selectors.js';
import { objectAt, objectsAt, stringAt } from '../../base/json.js';
import type { KubeApi, LiveMeta, ObjectAddress, ResourceType } from '../../kube/api.js';
import { CONTROLLER_REVISIONS, PODS, REPLICA_SETS } from '../../kube/builtin-types.js';
import { hasReason, hasStatus } from '../../kube/errors.js';
import { MANAGER } from '../apply/managers.js';
import { groupKindAt } from '../apply/stages.js';
import { collect } from '../live/lookups.js';

const ADOPTED_TYPES = new Map<string, readonly ResourceType[]>([
  ['Deployment.apps', [REPLICA_SETS]],
  ['ReplicaSet.apps', [PODS]],
  ['StatefulSet.apps', [PODS, CONTROLLER_REVISIONS]],
  ['DaemonSet.apps', [PODS, CONTROLLER_REVISIONS]],
]);

/** A new DaemonSet counts generations from 1 again, and would take an old pod with the same number as up to date. */
const GENERATION_LABEL = 'pod-template-generation';

export const adoptsOrphans = (key: ResourceKey): boolean => ADOPTED_TYPES.has(groupKindAt(key));

export const selectorOf = (workload: Manifest): LabelSelector => objectAt(workload, 'spec', 'selector') ?? {};

/** Changes the labels of the old workload's orphans so that the new workload's selector matches them. */
export async function relabelOrphans(
  key: ResourceKey,
  oldSelector: LabelSelector,
  next: Manifest,
  kube: KubeApi,
): Promise<void> {
  const selector = selectorOf(next);
  const names = [...Object.keys(selector.matchLabels ?? {}), ...(selector.matchExpressions ?? []).map((on) => on.key)];
  const wanted = names.map((name) => [name, stringAt(next, 'spec', 'template', 'metadata', 'labels', name) ?? null]);
  const labels = { ...(Object.fromEntries(wanted) as Record<string, string | null>), [GENERATION_LABEL]: null };
  for (const { address, metadata } of await findOrphans(key, oldSelector, kube)) {
    if (matchesLabels(selector, metadata.labels) && !metadata.labels?.[GENERATION_LABEL]) continue;
    await kube.patch(address, { metadata: { uid: metadata.uid, labels } }, { fieldManager: MANAGER }).catch((error) => {
      if (!hasReason(error, 'NotFound')) throw error;
    });
  }
}

/** For a workload that left the work commit after the old object was deleted, and before the new one was created. */
export async function deleteOrphans(key: ResourceKey, oldSelector: LabelSelector, kube: KubeApi): Promise<void> {
  for (const { address, metadata } of await findOrphans(key, oldSelector, kube))
    await kube.delete(address, { uid: metadata.uid, propagationPolicy: 'Background' });
}

/** The objects without an owner that have the old workload's labels, and the names that its controller gives. */
async function findOrphans(
  key: ResourceKey,
  selector: LabelSelector,
  kube: KubeApi,
): Promise<{ address: ObjectAddress; metadata: LiveMeta }[]> {
  const { namespace, name } = identityOf(key);
  const isOrphan = (metadata: LiveMeta): boolean =>
    (metadata.generateName === `${name}-` || metadata.name.replace(/-[^-]+$/, '') === name) &&
    objectsAt(metadata, 'ownerReferences').length === 0 &&
    matchesLabels(selector, metadata.labels);
  const found = (ADOPTED_TYPES.get(groupKindAt(key)) ?? []).map((type) =>
    collect(kube, { type, namespace, metadataOnly: true }, ({ metadata }) =>
      isOrphan(metadata) ? [{ address: { type, namespace, name: metadata.name }, metadata }] : [],
    ).catch((error: unknown) => {
      // Revisions are only history, so an agent with narrow rights may leave them.
      if (type === CONTROLLER_REVISIONS && hasStatus(error, 403, 404)) return [];
      throw error;
    }),
  );
  return (await Promise.all(found)).flat();
}
