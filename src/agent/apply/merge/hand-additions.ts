// What a person has added with kubectl to a pod template or to RBAC rules. That changes what runs, or who may do what,
// so it is drift, though the manifest says nothing about it.
import { groupKindOf } from '../../../api/kubernetes/identity.js';
import { type Json, digest, isObject, objectsAt, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { fieldsOf, isOurWrite, isPerson, managedFields } from '../managers.js';
import { type FieldPath, FieldSet, valueAtPath } from './field-set.js';
import { keptFieldsOf } from './kept-fields.js';

const RBAC_FIELDS = ['f:rules', 'f:aggregationRule', 'f:subjects'];

const isRbac = (object: LiveObject): boolean => groupKindOf(object).endsWith('.rbac.authorization.k8s.io');

/** Pod templates are found by their shape, so that those of custom kinds count too. */
export function isInPodTemplate(object: LiveObject, path: FieldPath): boolean {
  let value: Json | undefined = object;
  for (const step of path.slice(0, -1)) {
    value = valueAtPath(value, [step]);
    if (objectsAt(value, 'spec', 'containers').length > 0) return true;
  }
  return false;
}

/** The fields in pod templates and RBAC rules that a kubectl command owns and we do not. */
export function handAdditions(object: LiveObject): FieldSet {
  const entries = managedFields(object);
  const byPeople = entries.filter(isPerson);
  if (byPeople.length === 0) return new FieldSet();
  const ours = FieldSet.union(entries.filter(isOurWrite).map(fieldsOf));
  const keptAs = keptFieldsOf(object);
  const isGuarded = (path: FieldPath): boolean =>
    isRbac(object) ? RBAC_FIELDS.includes(path[0] ?? '') : isInPodTemplate(object, path);
  return FieldSet.union(byPeople.map(fieldsOf)).filter((path) => !ours.has(path) && isGuarded(path) && !keptAs(path));
}

/**
 * A hash of the values that were added by hand, or undefined if there are none. `isIgnored` says which fields the
 * manifest leaves to others.
 */
export function handAdditionsDigest(object: LiveObject, isIgnored: (path: FieldPath) => boolean): string | undefined {
  const added = handAdditions(object);
  if (added.size === 0) return undefined;
  const owned = FieldSet.union(managedFields(object).map(fieldsOf));
  // `kubectl rollout restart` also owns the map that it puts its annotation in, and that map is no addition.
  const isValue = (path: FieldPath): boolean => owned.stepsBelow(path).length === 0 && !isIgnored(path);
  const values = added.paths.filter(isValue).map((path) => [path, valueAtPath(object, path)] as const);
  const present = values.filter(([path, value]) => value !== undefined && !isEmptyMetadata(path, value));
  return present.length > 0 ? digest(present) : undefined;
}

function isEmptyMetadata(path: FieldPath, value: Json | undefined): boolean {
  const isEmpty = value === null || (isObject(value) && Object.keys(value).every((key) => !valueAt(value, key)));
  return isEmpty && path.includes('f:metadata');
}
