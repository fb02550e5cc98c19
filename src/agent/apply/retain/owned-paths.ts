// Relates JSON pointers to the paths in `managedFields`.
import { type Pointer, endsHere, ignoredFieldsOf, pointersBelow } from '../../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type Json, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { fieldsOf, isHandover, isOurWrite, managedFields } from '../managers.js';
import { type FieldPath, FieldSet, isItemStep, valueAtPath } from '../merge/field-set.js';
import { masked } from './mask.js';

/** A value within an object, and the ignored fields as pointers relative to that value. */
interface Position {
  readonly value: Json | undefined;
  readonly pointers: readonly Pointer[];
}

/**
 * What all field managers together own. The agent has no schemas, and this tells it what a schema would: the keys of a
 * list, and which values the API server treats as atomic.
 */
export function ownedByAnyone(object: LiveObject): FieldSet {
  const entries = managedFields(object).filter((entry) => entry.subresource !== 'status' && !isHandover(entry));
  return FieldSet.union(entries.map(fieldsOf));
}

/** An annotation that someone has added in the cluster does not count, or it would hide their other edits. */
function ignoredByGit(object: LiveObject): Pointer[] {
  const pointers = ignoredFieldsOf(object);
  const path = ['fieldsV1', 'f:metadata', 'f:annotations', `f:${ANNOTATIONS.ignoreFields}`];
  const isOurs =
    pointers.length > 0 && managedFields(object).some((entry) => isOurWrite(entry) && valueAt(entry, ...path));
  return isOurs ? pointers : [];
}

function follow({ value, pointers }: Position, step: string): Position {
  if (pointers.length === 0 || endsHere(pointers)) return { value: undefined, pointers };
  const child = valueAtPath(value, [step]);
  const index = Array.isArray(value) && child !== undefined ? value.indexOf(child) : -1;
  return { value: child, pointers: pointersBelow(pointers, isItemStep(step) ? index : step.slice(2)) };
}

/** Whether a pointer covers the field at `path`. `root` is the manifest or object that the pointers' indexes refer to. */
export function coversPath(pointers: readonly Pointer[], root: Json, path: FieldPath): boolean {
  return endsHere(path.reduce(follow, { value: root, pointers }).pointers);
}

/** Returns a function that says whether a path of the object is ignored, or is a list or map with ignored parts. */
export function ignoredPathsOf(object: LiveObject): (path: FieldPath) => boolean {
  const root: Position = { value: object, pointers: ignoredByGit(object) };
  return (path) => {
    const { value, pointers } = path.reduce(follow, root);
    return endsHere(pointers) || (pointers.length > 0 && typeof value === 'object');
  };
}

/**
 * Whoever changes one field of an atomic list or map takes over all of it. So where an ignored field lies within such a
 * value, ownership says nothing about drift, and the rest of the value has to be compared instead. Returns the path of
 * each list or map in `root` that has ignored parts, with that rest if it is atomic.
 */
export function sharedValues(object: LiveObject, root: Json): [FieldPath, Json | undefined][] {
  const ignored = ignoredByGit(object);
  if (ignored.length === 0) return [];
  const owned = ownedByAnyone(object);
  const within = (parent: Position, parentPath: FieldPath): [FieldPath, Json | undefined][] =>
    owned.stepsBelow(parentPath).flatMap((step) => {
      const [position, path] = [follow(parent, step), [...parentPath, step]];
      const { value, pointers } = position;
      if (pointers.length === 0 || endsHere(pointers) || (value !== undefined && typeof value !== 'object')) return [];
      const isAtomic = owned.stepsBelow(path).length === 0;
      return [[path, isAtomic ? masked(value, pointers) : undefined], ...within(position, path)];
    });
  return within({ value: root, pointers: ignored }, []);
}
