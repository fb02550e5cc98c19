// Telling which objects of two renders are the same, and renaming them.
import { listedIn } from '../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, describeResource } from '../../../api/kubernetes/identity.js';
import { isSecretData } from '../../../api/protocol/chart-tokens.js';
import { HELM_HOOK } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import { type Json, isObject, objectAt, stringAt } from '../../../base/json.js';
import { mapLeaves } from '../../../base/leaves.js';
import { foldSecret } from '../../../kinds/secret.js';
import type { RenderedObject } from '../run.js';

export const nameOf = (value: Json): string => stringAt(value, 'metadata', 'name') ?? '';
export const kindOf = (value: Json): string => stringAt(value, 'kind') ?? '';

/** Helm leaves such an object alone in an upgrade, so charts use one for a password that must be generated only once. */
export function isInstallHook({ value }: RenderedObject): boolean {
  const events = listedIn(value, HELM_HOOK).join();
  return /-install/i.test(events) && !/-upgrade/i.test(events) && !['Job', 'Pod'].includes(kindOf(value));
}

export function describeObject({ value, template }: RenderedObject): string {
  const [kind, name] = [kindOf(value), nameOf(value)];
  return `${kind && name ? describeResource({ kind, name }) : kind || 'an object'} (${template})`;
}

const placeOf = ({ value, template }: RenderedObject): string => `${template}\0${kindOf(value)}`;

export const identityOfObject = (object: RenderedObject): string =>
  [placeOf(object), stringAt(object.value, 'metadata', 'namespace'), nameOf(object.value)].join('\0');

/**
 * For each of `ours`, the same object in `theirs`, whatever their order. Objects whose names differ are matched by
 * their order in their template.
 */
export function counterpartsIn(
  ours: readonly RenderedObject[],
  theirs: readonly RenderedObject[],
): (RenderedObject | undefined)[] {
  const byIdentity = groupBy(theirs, identityOfObject);
  const named = ours.map((object) => byIdentity.get(identityOfObject(object))?.shift());
  const taken = new Set(named);
  const byPlace = groupBy(
    theirs.filter((object) => !taken.has(object)),
    placeOf,
  );
  return ours.map((object, index) => named[index] ?? byPlace.get(placeOf(object))?.shift());
}

/** Moves a Secret's `stringData` into `data`, unless it is malformed and the loader must still report that. */
export function folded(object: RenderedObject): RenderedObject {
  const { value } = object;
  const texts = Object.values(objectAt(value, 'stringData') ?? {});
  const isWellFormed = texts.length > 0 && texts.every((text) => typeof text === 'string' || text === null);
  if (!isWellFormed || !isSecretData(value, ['data', ''])) return object;
  return { ...object, value: foldSecret(value as Manifest) };
}

/** Replaces names wherever they occur in an object's text, including inside a Secret's base64. */
function withNamesReplaced(object: RenderedObject, names: ReadonlyMap<string, string>): RenderedObject {
  if (names.size === 0) return object;
  const longestFirst = [...names.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(longestFirst.map((name) => name.replace(/[^\w]/g, '\\$&')).join('|'), 'g');
  const replace = (text: string): string => text.replace(pattern, (name) => names.get(name) ?? name);
  const value = mapLeaves(object.value, (leaf, path) => {
    if (typeof leaf !== 'string') return leaf;
    if (!isSecretData(object.value, path)) return replace(leaf);
    const bytes = Buffer.from(leaf, 'base64').toString('latin1');
    return replace(bytes) === bytes ? leaf : Buffer.from(replace(bytes), 'latin1').toString('base64');
  });
  return { ...object, value };
}

function withName(object: RenderedObject, name: string): RenderedObject {
  const { value } = object;
  if (!isObject(value) || nameOf(value) === name) return object;
  return { ...object, value: { ...value, metadata: { ...objectAt(value, 'metadata'), name } } };
}

/** A shorter name could occur in any text by chance. */
const SHORTEST_REPLACED = 5;

/**
 * Gives the objects of `theirs` the names that they have in `ours`, and corrects what refers to them. `renamed` lists
 * those of `ours` whose name differed.
 */
export function namedAs(
  ours: readonly RenderedObject[],
  theirs: readonly RenderedObject[],
): { objects: RenderedObject[]; renamed: RenderedObject[] } {
  const pairs = new Map(
    counterpartsIn(ours, theirs).flatMap((other, index) => {
      const own = ours[index] as RenderedObject;
      return other && nameOf(other.value) !== nameOf(own.value) ? [[other, own] as const] : [];
    }),
  );
  const names = new Map(
    [...pairs]
      .map(([other, own]) => [nameOf(other.value), nameOf(own.value)] as const)
      .filter(([name]) => name.length >= SHORTEST_REPLACED),
  );
  const objects = theirs.map((object) => {
    const [own, replaced] = [pairs.get(object), withNamesReplaced(object, names)];
    return withName(replaced, nameOf((own ?? object).value));
  });
  return { objects, renamed: [...pairs.values()] };
}
