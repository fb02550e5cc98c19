// Where two renders of a chart differ.
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, type JsonObject, isObject, sameJson, stringAt } from '../../../base/json.js';
import type { RenderedObject } from '../run.js';
import { counterpartsIn, folded } from './objects.js';

/** A place in a render: an object's index, and a path in that object after `folded`. */
export interface Place {
  readonly object: number;
  readonly path: readonly string[];
}

export const keyOfPlace = ({ object, path }: Place): string => `${object}${formatPointer(path)}`;

export interface Differences {
  /** Our scalars that are other scalars in their render. */
  readonly changed: Place[];
  /** Our objects, map entries and list items that their render has no counterpart for. */
  readonly unmatched: Place[];
  /** What only their render has. An object's `place` is undefined, and a list item's is that of our list. */
  readonly added: { readonly place?: Place; readonly value: Json; readonly template: string }[];
}

export function differencesOf(ours: readonly RenderedObject[], theirs: readonly RenderedObject[]): Differences {
  const found: Differences = { changed: [], unmatched: [], added: [] };
  const counterparts = counterpartsIn(ours, theirs);
  ours.forEach((object, index) => {
    const other = counterparts[index];
    const place = { object: index, path: [] };
    if (!other) found.unmatched.push(place);
    else new Comparison(found, object.template).compare(folded(object).value, folded(other).value, place);
  });
  const matched = new Set(counterparts);
  found.added.push(...theirs.filter((object) => !matched.has(object)));
  return found;
}

const below = ({ object, path }: Place, step: string | number): Place => ({ object, path: [...path, String(step)] });
const isScalar = (value: Json): boolean => typeof value !== 'object' || value === null;

class Comparison {
  constructor(
    private readonly found: Differences,
    private readonly template: string,
  ) {}

  compare(ours: Json, theirs: Json, place: Place): void {
    if (sameJson(ours, theirs)) return;
    if (isScalar(ours) && isScalar(theirs)) this.found.changed.push(place);
    else if (isObject(ours) && isObject(theirs)) this.#maps(ours, theirs, place);
    else if (Array.isArray(ours) && Array.isArray(theirs)) this.#lists(ours, theirs, place);
    else this.found.unmatched.push(place);
  }

  #maps(ours: JsonObject, theirs: JsonObject, place: Place): void {
    for (const [key, value = null] of Object.entries(ours)) {
      if (Object.hasOwn(theirs, key)) this.compare(value, theirs[key] ?? null, below(place, key));
      else this.found.unmatched.push(below(place, key));
    }
    for (const [key, value] of Object.entries(theirs))
      if (!Object.hasOwn(ours, key)) this.found.added.push({ place, value: { [key]: value }, template: this.template });
  }

  /** Lists of different lengths are matched by their items' content, or else by their `name`. */
  #lists(ours: readonly Json[], theirs: readonly Json[], place: Place): void {
    const left = [...theirs];
    ours.forEach((item, index) => {
      const name = stringAt(item, 'name');
      const isSame = (other: Json): boolean => (name ? name === stringAt(other, 'name') : sameJson(item, other));
      const at = ours.length === theirs.length ? 0 : left.findIndex(isSame);
      if (at < 0) this.found.unmatched.push(below(place, index));
      else this.compare(item, left.splice(at, 1)[0] ?? null, below(place, index));
    });
    for (const value of left) this.found.added.push({ place, value: [value], template: this.template });
  }
}
