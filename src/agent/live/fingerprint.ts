import { groupKindOf } from '../../api/kubernetes/identity.js';
import { type Json, type JsonObject, canonicalJson, digest, isObject, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { isOurApply, managedFields } from '../apply/managers.js';

/** `annotations: {}` is not stored, so whoever adds the first one takes the field from us. */
const EMPTY_METADATA = /\/f:metadata\/f:(annotations|labels)$/;

/**
 * A hash of the fields that we own in a live object, and of their values. Whoever changes or removes one takes it out of
 * our `managedFields` entry, so drift is a fingerprint other than the one that our apply returned. Comparing with the
 * manifest instead would take the server's defaults, normal forms and admission webhooks for drift.
 *
 * `spec.replicas` is left out, since whether it is ours to enforce depends on other objects.
 */
export function fingerprint(object: LiveObject): string {
  // The result goes into a ConfigMap, where it must not help anyone to guess a Secret.
  const root = groupKindOf(object) === 'Secret' ? { metadata: object.metadata } : object;
  const owned: Record<string, Json> = {};
  const walk = (fields: JsonObject, value: Json | undefined, path: string): void => {
    for (const [step, below] of Object.entries(fields)) {
      const here = `${path}/${step}`;
      if (here === '/f:spec/f:replicas' || !isObject(below)) continue;
      const child = childAt(value, step);
      if (Object.keys(below).length > 0) walk(below, child, here);
      // We may own a map that we applied empty, without owning what others have put in it.
      else if (!EMPTY_METADATA.test(here)) owned[here] = isObject(child) ? null : (child ?? null);
    }
  };
  walk(ourFields(object) ?? {}, root, '');
  return digest(owned);
}

export function ourFields(object: LiveObject): JsonObject | undefined {
  return objectAt(managedFields(object).find(isOurApply), 'fieldsV1');
}

/** `f:` names a field and `k:` a list item by its keys. Other steps are their own value. */
function childAt(value: Json | undefined, step: string): Json | undefined {
  if (step.startsWith('f:')) return valueAt(value, step.slice(2));
  if (!step.startsWith('k:') || !Array.isArray(value)) return undefined;
  const keys = Object.entries(JSON.parse(step.slice(2)) as JsonObject);
  return value.find((item) =>
    keys.every(([key, wanted]) => canonicalJson(valueAt(item, key)) === canonicalJson(wanted)),
  );
}
