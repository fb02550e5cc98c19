// What `lookup` finds while an upgrade is masked. The real previous objects hold each cluster's secrets, and the stored
// ones hold tokens, which a chart could not decode or parse.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { isChartToken, isSecretData, replaceTokens } from '../../../api/protocol/chart-tokens.js';
import { groupBy } from '../../../base/collections.js';
import { type Json, digest, stringAt } from '../../../base/json.js';
import { type Scalar, leafAt } from '../../../base/leaves.js';
import type { RenderedObject } from '../run.js';
import { folded, kindOf, nameOf } from './objects.js';
import { paddedPem, perturbationsOf } from './perturb.js';

/** Looks up a field of a render by its object's kind, name and namespace, since templates can be renamed. */
export type FieldFinder = (object: Json, path: readonly string[]) => Scalar | undefined;

/** With `read`, the finder gives its answer for the field, and not the field's value. */
export function fieldFinder(
  objects: readonly RenderedObject[],
  read?: (object: number, path: readonly string[]) => Scalar,
): FieldFinder {
  const keyOf = (value: Json): string => `${kindOf(value)}/${nameOf(value)}`;
  const namespaceOf = (value: Json): string | undefined => stringAt(value, 'metadata', 'namespace');
  const byName = groupBy(
    objects.map((object, index) => ({ index, value: folded(object).value })),
    ({ value }) => keyOf(value),
  );
  return (object, path) => {
    const alike = byName.get(keyOf(object)) ?? [];
    const found = alike.findLast(({ value }) => namespaceOf(value) === namespaceOf(object)) ?? alike[0];
    const leaf = found && read ? read(found.index, path) : leafAt(found?.value, path);
    return typeof leaf === 'object' ? undefined : leaf;
  };
}

/**
 * Two copies of the previous objects, which differ in every field that held a token. The values come from two install
 * renders where those have them. Each copy has the other draw's values, so that a field that the upgrade looks up can
 * be told from one that it generates anew.
 */
export function previousWithStandIns(
  previous: readonly Manifest[],
  installs: readonly [FieldFinder, FieldFinder],
): [Manifest[], Manifest[]] {
  const standInsAt = (object: Manifest, path: readonly string[]): [Scalar, Scalar] => {
    const [first, second] = installs.map((find) => find(object, path) || undefined);
    if (first !== undefined && second !== undefined && first !== second) return [second, first];
    const isEncoded = isSecretData(object, path);
    const encode = (value: Scalar): Scalar => (isEncoded ? Buffer.from(String(value)).toString('base64') : value);
    const known = isEncoded && typeof first === 'string' ? Buffer.from(first, 'base64').toString() : first;
    const value = known ?? `kept${digest([nameOf(object), path])}`;
    return [encode(value), encode(paddedPem(value) ?? perturbationsOf(value)[0])];
  };
  const copy = (which: 0 | 1): Manifest[] =>
    previous.map((object) =>
      replaceTokens(object, (token, path) => (isChartToken(token) ? standInsAt(object, path)[which] : undefined)),
    );
  return [copy(0), copy(1)];
}
