import type { Manifest } from '../api/kubernetes/identity.js';
import { isIndex } from '../api/kubernetes/ignored-fields.js';
import { mentionsToken } from '../api/protocol/secrets.js';
import type { Json } from '../base/json.js';
import { leafAt, leavesOf } from '../base/leaves.js';
import { OverrideError } from './patch.js';

export const INSIDE_HIDDEN_VALUE =
  'the entry edits a generated or encrypted value, which the hub cannot see at that point. Replace the whole field, or set it for these clusters in the valuesByCluster of its Chart.';

/** Inserting into a list moves the items after it, so a field is known by its keys alone. */
const placeOf = (path: readonly string[], leaf: Json): string =>
  JSON.stringify([path.filter((step) => !isIndex(step)), leaf]);

/**
 * An override may keep, replace or remove a token. Writing one would copy a secret to a new place, and changing one
 * would send the cluster a placeholder.
 */
export function refuseNewTokens(before: Manifest, after: Manifest): void {
  let known: Set<string> | undefined;
  const visit = (old: Json | undefined, value: Json | undefined, path: readonly string[]): void => {
    if (old === value || value === null) return;
    if (typeof value === 'object') {
      for (const [key, child] of Object.entries(value)) visit(leafAt(old, [key]), child, [...path, key]);
      return;
    }
    if (typeof value !== 'string' || !mentionsToken(value)) return;
    known ??= new Set(
      leavesOf(before).flatMap((each) => (typeof each.leaf === 'string' ? placeOf(each.path, each.leaf) : [])),
    );
    if (known.has(placeOf(path, value))) return;
    throw new OverrideError(
      typeof old === 'string' && mentionsToken(old)
        ? INSIDE_HIDDEN_VALUE
        : 'the entry writes the placeholder of a generated or encrypted value. Refer to the Secret that holds the value instead.',
    );
  };
  visit(before, after, []);
}
