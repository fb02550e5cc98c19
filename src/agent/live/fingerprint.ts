import { groupKindOf } from '../../api/kubernetes/identity.js';
import { type Json, type JsonObject, canonicalJson, digest, isObject, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { isOurApply, managedFields } from '../apply/managers.js';
import { sharedValues } from '../apply/retain/owned-paths.js';

/**
 * The API server does not store an empty `annotations` or `labels` map. If we applied one, whoever adds the first key
 * takes over its ownership. That is not drift, so these paths are left out of the fingerprint.
 */
const EMPTY_METADATA = /\/f:metadata\/f:(annotations|labels)$/;

/**
 * A hash of the fields that we own in a live object, and of their values. Drift is a fingerprint that differs from the
 * one that our last apply returned: whoever changes or removes a field also takes it out of our `managedFields` entry.
 * Comparing with the manifest instead would mistake defaults, normalised values and admission webhooks for drift.
 * `spec.replicas` is left out, because an autoscaler may own it. It is compared separately. An atomic value with
 * ignored fields in it counts by the rest of its content, whoever owns it.
 */
export function fingerprint(object: LiveObject): string {
  // Leave out a Secret's values. The hash is stored in a ConfigMap, where it could be used to guess them.
  const root = groupKindOf(object) === 'Secret' ? { metadata: object.metadata } : object;
  const owned: JsonObject = {};
  const walk = (fields: JsonObject, value: Json | undefined, path: string): void => {
    for (const [step, below] of Object.entries(fields)) {
      const here = `${path}/${step}`;
      if (here === '/f:spec/f:replicas' || !isObject(below)) continue;
      const child = childAt(value, step);
      if (Object.keys(below).length > 0) walk(below, child, here);
      // If we applied an empty map, we own the map but not the keys that others have added, so its content is not
      // hashed.
      else if (!EMPTY_METADATA.test(here)) owned[here] = isObject(child) ? null : (child ?? null);
    }
  };
  walk(ourFields(object) ?? {}, root, '');
  for (const [path, rest] of sharedValues(object, root)) owned[`/${path.join('/')}`] = /* mutant: shared-value */ rest;
  return digest(owned);
}

export function ourFields(object: LiveObject): JsonObject | undefined {
  return objectAt(managedFields(object).find(isOurApply), 'fieldsV1');
}

/**
 * Follows one step of a FieldsV1 path: `f:` is a field, and `k:` a list item by its keys. Any other step, such as `v:`,
 * has the value in its own text, so nothing needs to be looked up.
 */
function childAt(value: Json | undefined, step: string): Json | undefined {
  if (step.startsWith('f:')) return valueAt(value, step.slice(2));
  if (!step.startsWith('k:') || !Array.isArray(value)) return undefined;
  const keys = Object.entries(JSON.parse(step.slice(2)) as JsonObject);
  return value.find((item) =>
    keys.every(([key, wanted]) => canonicalJson(valueAt(item, key)) === canonicalJson(wanted)),
  );
}
