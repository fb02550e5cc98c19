// Older API servers keep no `managedFields` for an object that has two list items with one key, such as a container
// port under two names. The agent then has only the manifest and the object's content to go by.
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { type Json, digest, isObject, objectAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { managedFields } from '../managers.js';
import { type FieldPath, FieldSet } from './field-set.js';

/** The fields that a manifest sets, with each list as one field. */
export function fieldsSetBy({ apiVersion, kind, metadata: { labels, annotations }, ...rest }: Manifest): FieldSet {
  const pathsIn = (value: Json | undefined, path: FieldPath): FieldPath[] => {
    if (!isObject(value)) return value === undefined || value === null ? [] : [path];
    return Object.entries(value).flatMap(([name, field]) => pathsIn(field, [...path, `f:${name}`]));
  };
  return new FieldSet(pathsIn({ ...rest, metadata: { labels, annotations } }, []));
}

/** A hash by which to detect drift in an object without `managedFields`. Undefined for any other object. */
export function contentDigest(object: LiveObject): string | undefined {
  // A Secret's values are never hashed, because the hash is stored in a ConfigMap.
  if (managedFields(object).length > 0 || groupKindOf(object) === 'Secret') return undefined;
  const { metadata, status, ...content } = object;
  return digest([metadata.labels, { ...content, spec: { ...objectAt(object, 'spec'), replicas: undefined } }]);
}
