// An edit to an ignored field changes the Work but not the object. A diff alone would let a reviewer think otherwise.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import {
  type Pointer,
  endsHere,
  formatPointer,
  ignoredFieldsOf,
  ignoredKeysOf,
  pointersBelow,
} from '../../../api/kubernetes/ignored-fields.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { type Json, isObject, sameJson, valueAt } from '../../../base/json.js';
import type { DiffLine } from './line-diff.js';

const MAX_LISTED = 5;

/** A line for the diff that names the ignored fields to which `to` gives a new value. None if there are none. */
export function ignoredEditsNote(from: Manifest, to: Manifest): DiffLine[] {
  const keys = ignoredKeysOf(to);
  const isEdited = (path: Pointer): boolean => !sameJson(valueAt(from, ...path), valueAt(to, ...path));
  // Under a final `*`, the agent does set a key that is new.
  const edits = editsIn(from, to, ignoredFieldsOf(to), []).flatMap((path) => {
    const within = keys.filter((key) => path.every((step, index) => step === key[index]));
    return within.length === 0 ? [path] : within.filter((key) => valueAt(from, ...key) !== undefined && isEdited(key));
  });
  if (edits.length === 0) return [];
  const more = edits.length > MAX_LISTED ? ` and ${edits.length - MAX_LISTED} more` : '';
  const listed = edits.slice(0, MAX_LISTED).map(formatPointer).join(', ').replaceAll(/\s/g, ' ');
  const text = ` # The cluster keeps its value of ${listed}${more}, because of ${ANNOTATIONS.ignoreFields}.`;
  return [{ text, path: '' }];
}

function editsIn(from: Json | undefined, to: Json | undefined, pointers: readonly Pointer[], path: Pointer): Pointer[] {
  if (pointers.length === 0 || to === undefined) return [];
  if (endsHere(pointers)) return sameJson(from, to) ? [] : [path];
  const below = (step: string | number, before: Json | undefined, after: Json | undefined): Pointer[] =>
    editsIn(before, after, pointersBelow(pointers, step), [...path, String(step)]);
  // A map or list element that is new gets the manifest's values.
  if (isObject(from) && isObject(to)) return Object.keys(to).flatMap((key) => below(key, valueAt(from, key), to[key]));
  if (!Array.isArray(from) || !Array.isArray(to)) return [];
  return to.flatMap((item, index) => {
    const name = valueAt(item, 'name');
    const atSameIndex = from.length === to.length ? from[index] : undefined;
    const earlier = name === undefined ? atSameIndex : from.find((each) => valueAt(each, 'name') === name);
    return earlier === undefined ? [] : below(index, earlier, item);
  });
}
