// Server-side apply removes a field that the manifest lacks only if we are its sole owner. This works out the
// `managedFields` under which the next apply removes exactly the right fields.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type Json, type JsonObject, isObject, stringAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import {
  HANDOVER_MANAGER,
  MANAGER,
  fieldsOf,
  isEarlierApplier,
  isHandover,
  isOurApply,
  isOurWrite,
  isPerson,
  managedFields,
} from '../managers.js';
import { type FieldPath, FieldSet, firstMissing, isItemStep, valueAtPath } from './field-set.js';
import { handAdditions } from './hand-additions.js';
import { type Keep, keptFieldsOf } from './kept-fields.js';

/** What the agent wants of one live object. */
export interface Intent {
  /** The manifest as it was written, with its nulls. */
  readonly manifest: Manifest;
  /** What will be applied. */
  readonly body: Manifest;
  /** The fields that the previous manifest set. */
  readonly previous: FieldSet;
  /** The object is being adopted, so the fields of the tools that applied it before become ours. */
  readonly isAdoption: boolean;
  /** The API versions in which the cluster serves the kind. */
  readonly servedVersions: readonly string[];
}

interface Owner {
  readonly entry: JsonObject;
  readonly fields: FieldSet;
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The entries that the object needs before the apply. Undefined if those that it has will do, as they usually will. */
export function ownersForApply(live: LiveObject, intent: Intent): JsonObject[] | undefined {
  const entries = managedFields(live);
  // The API server converts the object to each entry's version, so one for a version that is gone fails every apply.
  const isStale = (entry: JsonObject): boolean => !intent.servedVersions.includes(stringAt(entry, 'apiVersion') ?? '');
  const isMerged = (entry: JsonObject): boolean => isOurWrite(entry) || isInherited(entry, intent);
  const ours = FieldSet.union(entries.filter(isOurWrite).map(fieldsOf));
  const merged = FieldSet.union(entries.filter(isMerged).map(fieldsOf));
  const others = entries.filter((entry) => !isMerged(entry)).map((entry) => ({ entry, fields: fieldsOf(entry) }));

  const isUnwanted = (path: FieldPath): boolean =>
    (valueAtPath(intent.body, path) ?? null) === null && valueAtPath(live, path) !== undefined;
  const isKept = keeper(live, intent, ours);
  const taken = takenFields(live, intent, others).filter(isUnwanted);
  const unwanted = FieldSet.union([merged.filter(isUnwanted), taken]);
  const removed = unwanted.filter((path) => !isKept(path));
  const handedOver = merged.filter(
    (path) => unwanted.has(path) && !removed.has(path) && !others.some(({ fields }) => fields.has(path)),
  );
  const remaining = others.map((owner) => withoutRemoved(owner, removed, taken, intent.body));

  const isChanged =
    entries.some((entry) => isStale(entry) || (isMerged(entry) && !isOurApply(entry))) ||
    handedOver.size > 0 ||
    removed.paths.some((path) => !ours.has(path)) ||
    remaining.some(({ fields }, index) => fields.size !== others[index]?.fields.size);
  if (!isChanged) return undefined;

  const mine = FieldSet.union([merged.filter((path) => !handedOver.has(path)), removed]);
  const owners = [...withHandover(remaining, handedOver), { entry: ourEntry(entries), fields: mine }];
  const result = entriesOf(owners, live).map((entry) =>
    isStale(entry) ? { ...entry, apiVersion: live.apiVersion } : entry,
  );
  // The API server ignores an empty list, and reads this one as "no entries".
  return result.length > 0 ? result : [{}];
}

/**
 * `before-first-apply` has all the fields of an object that had no `managedFields`, whoever set them. If kubectl's
 * annotation says which of them were applied, only those are ours to remove.
 */
function isInherited(entry: JsonObject, { isAdoption, previous }: Intent): boolean {
  return isAdoption && isEarlierApplier(entry) && (entry.manager !== 'before-first-apply' || previous.size === 0);
}

/** The entries as if we had applied `body`, for an object that was written by a create or a patch instead. */
export function ownersAfterPatch(written: LiveObject, body: Manifest, previous: FieldSet): JsonObject[] {
  const entries = managedFields(written);
  const keptAs = keptFieldsOf(written);
  const isWanted = (path: FieldPath): boolean => valueAtPath(body, path) !== undefined;
  const others = entries.filter((entry) => !isOurWrite(entry)).map((entry) => ({ entry, fields: fieldsOf(entry) }));
  const handedOver = FieldSet.union(entries.filter(isOurWrite).map(fieldsOf)).filter(
    (path) => !isWanted(path) && keptAs(path) === 'Always',
  );
  // A patch claims only what it changes. A field that has lost its owner, as in a restore, is known only from `previous`.
  const mine = FieldSet.union([previous, ...entries.map(fieldsOf)]).filter(isWanted);
  return entriesOf([...withHandover(others, handedOver), { entry: ourEntry(entries), fields: mine }], written);
}

/** The entries once our apply owns only `ours`, and `handedOver` has gone to the manager of kept fields. */
export function ownersAfterRelease(live: LiveObject, ours: FieldSet, handedOver: FieldSet): JsonObject[] {
  const owners = managedFields(live).map((entry) => ({ entry, fields: isOurApply(entry) ? ours : fieldsOf(entry) }));
  return entriesOf(withHandover(owners, handedOver), live);
}

/** The fields that kubectl's annotation says were last applied. */
export function lastAppliedByKubectl(live: LiveObject): FieldSet {
  let applied: Json;
  try {
    applied = JSON.parse(stringAt(live, 'metadata', 'annotations', LAST_APPLIED) ?? '') as Json;
  } catch {
    return new FieldSet();
  }
  const listed = FieldSet.union(managedFields(live).map(fieldsOf)).filter((path) =>
    isValue(valueAtPath(applied, path), path),
  );
  return new FieldSet([...listed.paths, ['f:metadata', 'f:annotations', `f:${LAST_APPLIED}`]]);
}

/** Whether a member of a field set stands for a value or a list item, and not just for a map that holds some. */
const isValue = (value: Json | undefined, path: FieldPath): boolean =>
  value !== undefined && (!isObject(value) || isItemStep(path.at(-1)));

/** The fields that go if the body lacks them, whoever owns them. */
function takenFields(live: LiveObject, { previous, manifest, body }: Intent, others: readonly Owner[]): FieldSet {
  const isNull = (path: FieldPath): boolean =>
    path.some((_, index) => valueAtPath(manifest, path.slice(0, index + 1)) === null);
  const nulled = others
    .filter(({ entry }) => isPerson(entry))
    .map(({ fields }) => fields.filter((path) => path[0] !== 'f:metadata' && isNull(path)));
  const owned = FieldSet.union(managedFields(live).map(fieldsOf));
  // A map or a list is not taken, only what is in it. Someone else may have put a key of their own there.
  const fields = FieldSet.union([previous, handAdditions(live), ...nulled]).paths.filter(
    (path) => isItemStep(path.at(-1)) || owned.stepsBelow(path).length === 0,
  );
  // The API server copies `serviceAccountName` to its old name `serviceAccount`, and back again when it is removed.
  const aliases = fields
    .filter((path) => path.at(-1) === 'f:serviceAccountName' && !valueAtPath(body, path))
    .map((path) => [...path.slice(0, -1), 'f:serviceAccount']);
  return new FieldSet([...fields, ...aliases]);
}

function keeper(
  live: LiveObject,
  { manifest, body, previous, isAdoption }: Intent,
  ours: FieldSet,
): (path: FieldPath) => boolean {
  const keptAs = keptFieldsOf(live);
  const shared = FieldSet.union(
    managedFields(live)
      .filter((entry) => !isOurWrite(entry))
      .map(fieldsOf),
  );
  const holds: Record<Keep, (path: FieldPath) => boolean> = {
    Always: () => true,
    IfShared: (path) => isAdoption || shared.touches(path) || !ours.has(path),
    IfNeverApplied: (path) => isAdoption || !previous.has(path),
    UnlessDropped: (path) => !previous.has(path) && valueAtPath(manifest, path) !== null,
  };
  return (path) => {
    const keep = keptAs(path);
    if (!keep || !holds[keep](path)) return false;
    // A kept field still goes with what contains it, as a node port does with its port.
    const missing = firstMissing(body, path) ?? path;
    return (
      keptAs(missing) !== undefined ||
      (isSharedMap(path.slice(0, -1)) && !missing.some(isItemStep)) ||
      missing.length === 1
    );
  };
}

/** Labels and annotations, and the `metadata` around them. Many writers put their own keys in these. */
function isSharedMap(path: FieldPath): boolean {
  return /(^| )f:metadata( f:(labels|annotations))?$/.test(path.join(' '));
}

/** What is left to another manager, once it has given up the fields that are to be removed. */
function withoutRemoved({ entry, fields }: Owner, removed: FieldSet, taken: FieldSet, body: Manifest): Owner {
  if (entry.subresource) return { entry, fields };
  const lost = fields.filter((path) => removed.has(path) && taken.has(path));
  // A manager that shares a field of a dropped probe or volume has the defaults beside it too, and these would stay
  // behind as half an object. So it loses all that it has in there.
  const dropped = new FieldSet(lost.paths.map((path) => droppedPart(body, path)));
  return { entry, fields: fields.filter((path) => !dropped.covers(path)) };
}

/** The largest part of the object that the body lacks and that holds this field, but never all of a shared map. */
function droppedPart(body: Manifest, path: FieldPath): FieldPath {
  let { length } = firstMissing(body, path) ?? path;
  const isShared = (): boolean => isSharedMap(path.slice(0, length)) || isItemStep(path[length]) || length === 1;
  while (length < path.length && isShared()) length++;
  return path.slice(0, length);
}

/** A kept field needs an owner, or it would be removed together with the last of our fields beside it. */
function withHandover(owners: readonly Owner[], fields: FieldSet): Owner[] {
  const earlier = owners.filter(({ entry }) => isHandover(entry));
  const entry = earlier[0]?.entry ?? { manager: HANDOVER_MANAGER, operation: 'Update' };
  const handover = { entry, fields: FieldSet.union([fields, ...earlier.map((owner) => owner.fields)]) };
  return [...owners.filter((owner) => !isHandover(owner.entry)), handover];
}

function ourEntry(entries: readonly JsonObject[]): JsonObject {
  return entries.find(isOurApply) ?? { manager: MANAGER, operation: 'Apply' };
}

function entriesOf(owners: readonly Owner[], { apiVersion }: LiveObject): JsonObject[] {
  return owners
    .filter(({ fields }) => fields.size > 0)
    .map(({ entry, fields }) => ({ apiVersion, fieldsType: 'FieldsV1', ...entry, fieldsV1: fields.toFieldsV1() }));
}
