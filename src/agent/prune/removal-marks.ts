import { type ResourceKey, describeResource } from '../../api/kubernetes/identity.js';
import { confirmMarkOf, describeMark, keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { LiveObject, ListQuery } from '../../kube/api.js';
import { hasStatus } from '../../kube/errors.js';
import { MANAGER, managedFields } from '../apply/managers.js';
import { CRD, NAMESPACE, groupKindAt } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import { collect } from '../live/lookups.js';

// Argo CD, Flux, Helm, kapp and cli-utils read their marks from the live object, where the hub cannot see them.

export function reasonInMark(object: LiveObject): string | undefined {
  const mark = keepMarkOf(object);
  return mark && `it is marked ${describeMark(mark)}`;
}

/** Why a marked object that the hub means to be deleted can be neither deleted nor orphaned. */
export function holdInMark(key: ResourceKey, object: LiveObject): string | undefined {
  const keep = keepMarkOf(object);
  const next = `Remove the mark to have it deleted, or the label ${LABELS.fleet} to leave it.`;
  // While it is reported as not gone, the hub starts no successor.
  if (keep && groupKindAt(key) === 'CronJob.batch')
    return `The CronJob is marked ${describeMark(keep)} in the cluster, and would go on firing. ${next}`;
  const confirm = keep ? undefined : confirmMarkOf(object);
  if (!confirm) return undefined;
  // A mark that we wrote was in the Work, so the hub has had its approval.
  const isOurs = managedFields(object).some(
    (entry) =>
      entry.manager === MANAGER && valueAt(entry, 'fieldsV1', 'f:metadata', 'f:annotations', `f:${confirm.key}`),
  );
  return isOurs ? undefined : `The object is marked ${describeMark(confirm)} in the cluster. ${next}`;
}

/** Why a Namespace or CRD is to stay, if deleting it would take a marked object along. That may have been orphaned long ago. */
export async function reasonInContents(
  key: ResourceKey,
  container: LiveObject,
  { kube, catalog }: HandlerContext,
): Promise<string | undefined> {
  for (const query of contentsOf(key, container, catalog)) {
    const reasons = await collect(kube, { ...query, metadataOnly: true }, (object) => {
      const { metadata } = object;
      // Controllers copy marks to what they make, as from a Deployment to its ReplicaSets.
      const isOwned = objectsAt(metadata, 'ownerReferences').some(({ controller }) => controller === true);
      const mark = isOwned || metadata.deletionTimestamp ? undefined : keepMarkOf(object);
      const what = { kind: query.type.kind, namespace: metadata.namespace, name: metadata.name };
      return mark ? [`${describeResource(what)} needs it, and is marked ${describeMark(mark)}`] : [];
    }).catch((error: unknown): string[] => {
      if (hasStatus(error, 403, 404, 405)) return [];
      throw error;
    });
    if (reasons.length > 0) return reasons[0];
  }
  return undefined;
}

function contentsOf(key: ResourceKey, container: LiveObject, catalog: HandlerContext['catalog']): ListQuery[] {
  if (groupKindAt(key) === CRD) {
    const kind = stringAt(container, 'spec', 'names', 'kind') ?? '';
    const [type] = catalog.versionsOf({ apiVersion: `${stringAt(container, 'spec', 'group')}/any`, kind });
    return type ? [{ type }] : [];
  }
  if (groupKindAt(key) !== NAMESPACE) return [];
  return catalog.types
    .filter((type) => type.namespaced && type.kind !== 'Event' && catalog.versionsOf(type)[0] === type)
    .map((type) => ({ type, namespace: container.metadata.name }));
}
