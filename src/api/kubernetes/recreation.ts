// Which objects may be deleted and created again to change an immutable field, as far as their manifests show. The hub,
// `plan` and the agent share these rules. The agent adds what only the cluster can tell.
import { type Manifest, groupKindOf } from './identity.js';
import { confirmMarkOf, describeMark, keepMarkOf } from './keep-marks.js';
import { ANNOTATIONS, LABELS } from './well-known.js';
import type { Work } from '../protocol/work.js';
import { objectsAt, stringAt } from '../../base/json.js';

type Typed = Pick<Manifest, 'apiVersion' | 'kind'>;

/** Deleting an object of these kinds also deletes data or other objects. */
export const DATA_KINDS: ReadonlySet<string> = new Set([
  'Namespace',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'PersistentVolumeClaim',
  'PersistentVolume',
]);

/** Why `gitmada.io/recreate` has no effect on a kind. Each text follows "because". */
export const NEVER_RECREATED: ReadonlyMap<string, string> = new Map([
  ['Job.batch', 'a Job never runs twice'],
  ['CronJob.batch', 'its Jobs would be deleted, and could run twice'],
  ['Namespace', 'everything in a Namespace would be deleted with it'],
]);

export const RECREATE_TRUE = `${ANNOTATIONS.recreate}: "true"`;

export const isRoleBinding = (type: Typed): boolean =>
  /^(Cluster)?RoleBinding\.rbac\.authorization\.k8s\.io$/.test(groupKindOf(type));

const settingOf = (manifest: Manifest): string | undefined =>
  stringAt(manifest, 'metadata', 'annotations', ANNOTATIONS.recreate);

export const asksToRecreate = (manifest: Manifest): boolean => settingOf(manifest) === 'true';

/**
 * Why the Work's object must not be recreated, and the next step. Undefined if it may be. `current` is the object as it
 * is now, and `fields` are the immutable fields that differ.
 */
export function objectionToRecreating(work: Work, current: Manifest, fields: readonly string[]): string | undefined {
  const { manifest } = work;
  const kind = groupKindOf(manifest);
  const never = NEVER_RECREATED.get(kind) ?? reasonToKeep(work, current);
  if (never) return `The ${manifest.kind} is never recreated, because ${never}. ${alternativeFor(manifest)}`;
  if (asksToRecreate(manifest)) return undefined;
  // Leaving a binding as it is would leave its subjects with rights that the source has taken away.
  const isAutomatic = isRoleBinding(manifest) && settingOf(manifest) === undefined && fields.join() === 'roleRef';
  const needsApproval = reasonToApproveRecreating(current, manifest) !== undefined;
  if (isAutomatic && !needsApproval) return undefined;
  if (DATA_KINDS.has(kind)) return alternativeFor(manifest);
  const effect = kind === 'StatefulSet.apps' ? ', which keeps its pods and claims' : '';
  const approval = needsApproval ? ' and run "gitmada approve"' : '';
  return `Revert the change, or set the annotation ${RECREATE_TRUE}${approval} to have the ${manifest.kind} recreated${effect}`;
}

function reasonToKeep({ manifest, preserveOnDeletion }: Work, current: Manifest): string | undefined {
  const mark = keepMarkOf(manifest) ?? keepMarkOf(current);
  if (mark) return `it is marked ${describeMark(mark)}`;
  return preserveOnDeletion ? 'its policy sets preserveResourcesOnDeletion' : undefined;
}

/** How to get by without recreating the object. This never suggests deleting anything. */
export function alternativeFor(type: Typed): string {
  const kind = groupKindOf(type);
  if (kind === 'PersistentVolumeClaim' || kind === 'PersistentVolume')
    return `Revert the change. For other storage, add a ${type.kind} with a new name and copy the data`;
  if (DATA_KINDS.has(kind)) return 'Revert the change';
  return `Revert the change, or add a ${type.kind} with a new name`;
}

/** Why recreating the object needs a DeletionApproval, if its manifests show a reason. The text follows "because". */
export function reasonToApproveRecreating(current: Manifest, next: Manifest): string | undefined {
  if (DATA_KINDS.has(groupKindOf(next))) return 'data or other objects would be lost with it';
  for (const object of [current, next]) {
    if (object.metadata.labels?.[LABELS.deletionProtected] === 'Always')
      return `it is labelled ${LABELS.deletionProtected}`;
    const confirm = confirmMarkOf(object);
    if (confirm) return `it is marked ${describeMark(confirm)}`;
  }
  const [before, after] = [claimTemplateNames(current), claimTemplateNames(next)];
  const isRenamed = before.some((name) => !after.includes(name)) && after.some((name) => !before.includes(name));
  return isRenamed ? 'a volume claim template is renamed, so its pods would restart on empty volumes' : undefined;
}

export function claimTemplateNames(manifest: Manifest): string[] {
  if (groupKindOf(manifest) !== 'StatefulSet.apps') return [];
  return objectsAt(manifest, 'spec', 'volumeClaimTemplates').flatMap(
    (each) => stringAt(each, 'metadata', 'name') ?? [],
  );
}

export function describeImmutable(fields: readonly string[]): string {
  return `${fields.join(', ')} ${fields.length > 1 ? 'are' : 'is'} immutable`;
}

export function recreateApprovalMessage(subject: string, because: string, fields: readonly string[]): string {
  const what = fields.length > 0 ? `the immutable ${fields.join(', ')}` : 'an immutable field';
  return `Recreating ${subject} to change ${what} needs approval, because ${because}. Revert the change, or if it is intended, run "gitmada approve" and commit the result`;
}
