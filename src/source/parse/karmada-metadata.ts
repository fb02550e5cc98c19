import { type JsonObject, objectAt } from '../../base/json.js';

/** Karmada's bookkeeping. What its users write, such as `work.karmada.io/conflict-resolution`, is not among it. */
const MARK =
  /^(karmada\.io\/managed|((cluster)?(propagationpolicy|resourcebinding)|work)\.karmada\.io\/(permanent-id|name|namespace)|resourcetemplate\.karmada\.io\/(uid|generation|managed-labels|managed-annotations))$/;

/** An export that kept `karmada.io/managed` would go on allowing Karmada to update and delete the object. */
export function withoutKarmadaMarks(object: JsonObject): JsonObject {
  const metadata = { ...objectAt(object, 'metadata') };
  if (!metadata.uid && !metadata.resourceVersion) return object;
  for (const field of ['labels', 'annotations']) {
    const entries = Object.entries(objectAt(metadata, field) ?? {});
    const kept = entries.filter(([key]) => !MARK.test(key));
    if (kept.length === entries.length) continue;
    if (kept.length > 0) metadata[field] = Object.fromEntries(kept);
    else delete metadata[field];
  }
  return { ...object, metadata };
}
