import { type ResourceKey, describeKey, describeResource } from '../../api/kubernetes/identity.js';
import { confirmMarkOf, describeMark, keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { LiveObject, ListQuery } from '../../kube/api.js';
import { hasStatus } from '../../kube/errors.js';
import { MANAGER, managedFields } from '../apply/managers.js';
import { CRD, NAMESPACE, groupKindAt } from '../apply/stages.js';
import type { HandlerContext } from '../handlers/handler.js';
import { collect } from '../live/lookups.js';
import { versionsToTry } from './conversion.js';

// Argo CD, Flux, Helm, kapp and cli-utils have annotations and labels ("marks") that protect an object from deletion.
// Users also set them on the live object, where the hub cannot see them, so the agent checks them before it deletes.

/** Why an object with a mark such as `helm.sh/resource-policy: keep` is orphaned. The text follows "because". */
export function describeKeepMark(object: LiveObject): string | undefined {
  const mark = keepMarkOf(object);
  return mark && `it is marked ${describeMark(mark)}`;
}

/** The message for a marked object that may be neither deleted nor orphaned until someone decides in the cluster. */
export function describeBlockingMark(key: ResourceKey, object: LiveObject): string | undefined {
  const keep = keepMarkOf(object);
  const next = `Remove that annotation or label to have the object deleted, or remove the label ${LABELS.fleet} to keep it.`;
  // An orphaned CronJob would run next to its replacement on another cluster. The hub starts no replacement while this
  // deletion is reported as pending.
  if (keep && groupKindAt(key) === 'CronJob.batch')
    return `${describeKey(key)} is marked ${describeMark(keep)} in the cluster, and would keep creating Jobs if it were orphaned. ${next}`;
  const confirm = keep ? undefined : confirmMarkOf(object);
  if (!confirm) return undefined;
  // The mark asks for confirmation before a deletion. If our field manager owns it, it came from the manifest in git.
  // The hub has then already asked for approval of this deletion, so the agent need not wait.
  const isOurs = managedFields(object).some(
    (entry) =>
      entry.manager === MANAGER && valueAt(entry, 'fieldsV1', 'f:metadata', 'f:annotations', `f:${confirm.key}`),
  );
  return isOurs
    ? undefined
    : `Deleting ${describeKey(key)} is on hold, because it is marked ${describeMark(confirm)} in the cluster. ${next}`;
}

/**
 * Why a Namespace or CRD must be orphaned: deleting it would also delete an object with a keep mark. The cluster is
 * searched, because that object may have been orphaned long ago and so be missing from the inventory.
 */
export async function describeMarkedContents(
  key: ResourceKey,
  container: LiveObject,
  { kube, catalog }: HandlerContext,
): Promise<string | undefined> {
  for (const query of queriesForContents(key, container, catalog)) {
    const reasons = await collect(kube, { ...query, metadataOnly: true }, (object) => {
      const { metadata } = object;
      // Skip objects that have a controller, since controllers copy marks, as a Deployment does to its ReplicaSets.
      const isOwned = objectsAt(metadata, 'ownerReferences').some(({ controller }) => controller === true);
      const mark = isOwned || metadata.deletionTimestamp ? undefined : keepMarkOf(object);
      const resource = { kind: query.type.kind, namespace: metadata.namespace, name: metadata.name };
      return mark
        ? [`${describeResource(resource)} would be deleted with it, and is marked ${describeMark(mark)}`]
        : [];
    }).catch((error: unknown): string[] => {
      if (hasStatus(error, 403, 404, 405)) return [];
      throw error;
    });
    if (reasons.length > 0) return reasons[0];
  }
  return undefined;
}

function queriesForContents(key: ResourceKey, container: LiveObject, catalog: HandlerContext['catalog']): ListQuery[] {
  if (groupKindAt(key) === CRD) {
    const kind = stringAt(container, 'spec', 'names', 'kind') ?? '';
    const served = catalog.versionsOf({ apiVersion: `${stringAt(container, 'spec', 'group')}/any`, kind });
    const [type] = versionsToTry(container, served) ?? served;
    return type ? [{ type }] : [];
  }
  if (groupKindAt(key) !== NAMESPACE) return [];
  return catalog.types
    .filter((type) => type.namespaced && type.kind !== 'Event' && catalog.versionsOf(type)[0] === type)
    .map((type) => ({ type, namespace: container.metadata.name }));
}
