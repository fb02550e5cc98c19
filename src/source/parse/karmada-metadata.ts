import { type JsonObject, objectAt } from '../../base/json.js';

/**
 * The labels and annotations that Karmada itself sets. Those that users write, such as
 * `work.karmada.io/conflict-resolution`, do not match.
 */
const KARMADA_KEY =
  /^(karmada\.io\/managed|((cluster)?(propagationpolicy|resourcebinding)|work)\.karmada\.io\/(permanent-id|name|namespace)|resourcetemplate\.karmada\.io\/(uid|generation|managed-labels|managed-annotations))$/;

/**
 * Removes Karmada's own labels and annotations from an object that was exported from a cluster. With
 * `karmada.io/managed` left on, Karmada could go on updating and deleting the object.
 */
export function withoutKarmadaMetadata(object: JsonObject): JsonObject {
  const metadata = { ...objectAt(object, 'metadata') };
  if (!metadata.uid && !metadata.resourceVersion) return object;
  for (const field of ['labels', 'annotations']) {
    const entries = Object.entries(objectAt(metadata, field) ?? {});
    const kept = entries.filter(([key]) => !KARMADA_KEY.test(key));
    if (kept.length === entries.length) continue;
    if (kept.length > 0) metadata[field] = Object.fromEntries(kept);
    else delete metadata[field];
  }
  return { ...object, metadata };
}
