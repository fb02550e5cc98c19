// Under a pointer such as `/data/*`, each key of the map is ignored on its own. So a key that git adds later is set
// once, like the fields of a new list element. The inventory remembers the manifest's keys, to tell such a key from one
// that someone has removed in the cluster.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { ignoredKeysOf } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, isObject, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import type { InventoryEntry } from '../../inventory.js';
import { type FieldPath, FieldSet } from '../merge/field-set.js';
import { unpackFields } from '../merge/remembered-fields.js';

const asFieldPath = (keys: readonly string[]): FieldPath => keys.map((key) => `f:${key}`);

/**
 * The keys are recorded below a field that no object has. Under their real paths, they would be removed when git drops
 * them together with the annotation, although their values are someone else's.
 */
const asRecorded = (keys: readonly string[]): FieldPath => asFieldPath(['gitmada.io/ignored', ...keys]);

/** The ignored keys, for the inventory's record of the manifest's fields. */
export const ignoredKeyFields = (manifest: Manifest): FieldSet => new FieldSet(ignoredKeysOf(manifest).map(asRecorded));

/** Adds to `body` the ignored keys that are new in the manifest and absent from the live object. */
export function withNewKeys(
  body: Manifest,
  manifest: Manifest,
  live: LiveObject,
  entry: InventoryEntry | undefined,
): Manifest {
  const absent = ignoredKeysOf(manifest).filter((path) => valueAt(live, ...path) === undefined);
  const packed = entry?.applied?.fields;
  if (absent.length === 0 || packed === undefined) return body;
  const previous = unpackFields(packed);
  return absent
    .filter((path) => !previous.touches(asFieldPath(path)) && !previous.touches(asRecorded(path)))
    .reduce((result, path) => withValue(result, path, valueAt(manifest, ...path)) as Manifest, body);
}

function withValue(
  root: Json | undefined,
  [key, ...rest]: readonly string[],
  value: Json | undefined,
): Json | undefined {
  return key === undefined
    ? value
    : { ...(isObject(root) ? root : {}), [key]: withValue(valueAt(root, key), rest, value) };
}
