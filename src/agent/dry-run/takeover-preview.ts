import type { Manifest } from '../../api/kubernetes/identity.js';
import { type Json, type JsonObject, canonicalJson, isObject, objectAt, valueAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { managedFields } from '../apply/managers.js';
import { earlierFields, fieldsOf, isEarlierApplier, union } from '../apply/takeover.js';

/**
 * Previews an adoption. The real one takes two writes (take over the fields, then apply), and a dry run of the second
 * cannot see the first. So this takes the result of a dry-run apply, removes the fields that only earlier tools such as
 * kubectl or Helm own, and returns the merge patch from the live object to that trimmed object. The caller dry-runs the
 * patch, which restores the API server's defaults. Undefined if no earlier tool owns any field.
 */
export function takeoverPatch(live: Manifest, applied: LiveObject): JsonObject | undefined {
  const entries = managedFields(applied);
  if (!entries.some(isEarlierApplier)) return undefined;
  const dropped = entries
    .filter(isEarlierApplier)
    .map((entry) => earlierFields(entry, applied))
    .reduce(union);
  const kept = entries
    .filter((entry) => !isEarlierApplier(entry))
    .map(fieldsOf)
    .reduce(union, {});
  const patch = mergePatch(live, withoutFields(applied, dropped, kept));
  const { managedFields: owners, resourceVersion, generation, ...metadata } = objectAt(patch, 'metadata') ?? {};
  return { ...patch, metadata, status: undefined };
}

/** Removes the fields that are in `dropped` and not in `kept`. Both are FieldsV1 sets, as in `managedFields`. */
function withoutFields(object: JsonObject, dropped: JsonObject, kept: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(object).flatMap(([name, value = null]) => {
      const [drop, keep] = [objectAt(dropped, `f:${name}`), objectAt(kept, `f:${name}`)];
      if (!drop) return [[name, value]];
      return keep ? [[name, descend(value, drop, keep)]] : [];
    }),
  );
}

function withoutItems(items: readonly Json[], dropped: JsonObject, kept: JsonObject): Json[] {
  return items.flatMap((item) => {
    const step = Object.keys(dropped).find((each) => namesItem(each, item));
    if (step === undefined) return [item];
    const keep = objectAt(kept, step);
    // A list item stays only if another manager owns the item itself ("." or an empty set), not just a field in it.
    const stays = keep && ('.' in keep || Object.keys(keep).length === 0);
    return stays ? [descend(item, objectAt(dropped, step) ?? {}, keep)] : [];
  });
}

function descend(value: Json, dropped: JsonObject, kept: JsonObject): Json {
  if (Array.isArray(value)) return withoutItems(value, dropped, kept);
  return isObject(value) ? withoutFields(value, dropped, kept) : value;
}

/** In a FieldsV1 path, `k:` selects a list item by its key fields, and `v:` by its value. */
function namesItem(step: string, item: Json): boolean {
  if (!/^[kv]:/.test(step)) return false;
  const wanted = JSON.parse(step.slice(2)) as Json;
  if (step.startsWith('v:') || !isObject(wanted)) return canonicalJson(item) === canonicalJson(wanted);
  return Object.entries(wanted).every(([key, value]) => canonicalJson(valueAt(item, key)) === canonicalJson(value));
}

function mergePatch(from: JsonObject, to: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.keys({ ...from, ...to }).map((name) => {
      const [before, after = null] = [valueAt(from, name), valueAt(to, name)];
      return [name, isObject(before) && isObject(after) ? mergePatch(before, after) : after];
    }),
  );
}
