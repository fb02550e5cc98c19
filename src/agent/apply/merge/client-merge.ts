// Merges a manifest into a live object as kubectl does, for an object that server-side apply cannot update.
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { type Json, type JsonObject, canonicalJson, isObject, sameJson, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { fieldsOf, isOurWrite, managedFields } from '../managers.js';
import type { Pointer } from './causes.js';
import { type FieldPath, FieldSet, isItemStep, keyValueOf, valueAtPath } from './field-set.js';

/** A field or list item of the live object that the manifest lacks. */
export interface Leftover {
  readonly path: FieldPath;
  /** Where the part is, or would be, in the merged object. */
  readonly pointer: Pointer;
  readonly isRemoved: boolean;
}

export interface Merged {
  readonly object: Manifest;
  readonly leftovers: readonly Leftover[];
}

type Place = Pick<Leftover, 'path' | 'pointer'>;

const inside = ({ path, pointer }: Place, step: string, name: string | number): Place => ({
  path: [...path, step],
  pointer: [...pointer, String(name)],
});

/**
 * Values in `body` replace the live ones. A leftover is removed if only we own it, and otherwise stays. Listing one in
 * `reversed` inverts that choice. `entries` are the object's `managedFields`, which also tell how each list is keyed.
 */
export function mergeOnClient(
  live: Manifest,
  body: Manifest,
  entries: readonly JsonObject[],
  reversed = new FieldSet(),
): Merged {
  const ours = FieldSet.union(entries.filter(isOurWrite).map(fieldsOf));
  const theirs = FieldSet.union(entries.filter((entry) => !isOurWrite(entry)).map(fieldsOf));
  const merger = new Merger(ours, theirs, reversed);
  return { object: merger.mergeFields(live, body, { path: [], pointer: [] }) as Manifest, leftovers: merger.leftovers };
}

class Merger {
  readonly leftovers: Leftover[] = [];
  readonly #all: FieldSet;

  constructor(
    private readonly ours: FieldSet,
    private readonly theirs: FieldSet,
    private readonly reversed: FieldSet,
  ) {
    this.#all = FieldSet.union([ours, theirs]);
  }

  mergeFields(live: JsonObject, wanted: JsonObject, place: Place): JsonObject {
    const fields = Object.keys({ ...live, ...wanted }).map((name): [string, Json | undefined] => {
      const [before, after, here] = [valueAt(live, name), valueAt(wanted, name), inside(place, `f:${name}`, name)];
      if (after !== undefined) return [name, this.#merge(before, after, here)];
      return [name, before === undefined ? undefined : this.#leftover(before, here)];
    });
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
  }

  #merge(live: Json | undefined, wanted: Json, place: Place): Json {
    if (Array.isArray(live) && Array.isArray(wanted)) return this.#mergeItems(live, wanted, place);
    if (!isObject(live) || !isObject(wanted) || this.#isAtomicMap(wanted, place)) return wanted;
    return this.mergeFields(live, wanted, place);
  }

  /** A map that is owned whole is replaced whole. An empty map is owned that way too, whatever its type. */
  #isAtomicMap(wanted: JsonObject, { path }: Place): boolean {
    if (!this.#all.has(path) || this.#all.stepsBelow(path).length > 0) return false;
    return Object.keys(wanted).length > 0 || /selector$/i.test(path.at(-1) ?? '');
  }

  #leftover(value: Json, place: Place): Json | undefined {
    const { path } = place;
    const isTheirs = isItemStep(path.at(-1)) ? this.theirs.has(path) : this.theirs.touches(path);
    if (isTheirs && this.ours.stepsBelow(path).length > 0) return this.#sharedLeftover(value, place);
    const isRemoved = (this.ours.touches(path) && !isTheirs) !== this.reversed.has(path);
    this.leftovers.push({ ...place, isRemoved });
    return isRemoved ? undefined : value;
  }

  /**
   * A part in which both we and others own fields. Theirs stay. But they may be invalid without ours, as a probe's
   * timeout is without its handler, so a map below the top level can also be removed whole, as kubectl would remove it.
   */
  #sharedLeftover(value: Json, place: Place): Json | undefined {
    if (Array.isArray(value)) return this.#merge(value, [], place);
    if (place.path.length > 1) {
      const isRemoved = this.reversed.has(place.path);
      this.leftovers.push({ ...place, isRemoved });
      if (isRemoved) return undefined;
    }
    return this.#merge(value, {}, place);
  }

  #mergeItems(live: readonly Json[], wanted: Json[], place: Place): Json[] {
    const stepOf = this.#itemSteps(place.path);
    if (!stepOf) return wanted;
    const [liveSteps, wantedSteps] = [live.map(stepOf), wanted.map(stepOf)];
    const count = (steps: readonly string[], step: string): number => steps.filter((each) => each === step).length;
    const result: Json[] = [];
    /** Adds the items that only the live list has, from `start` up to the next item that both lists have. */
    const addLeftovers = (start: number): void => {
      for (const [offset, step] of liveSteps.slice(start).entries()) {
        if (wantedSteps.includes(step)) return;
        const item = this.#leftover(live[start + offset] ?? null, inside(place, step, result.length));
        if (item !== undefined) result.push(item);
      }
    };

    addLeftovers(0);
    for (const [index, step] of wantedSteps.entries()) {
      // Items that share a key cannot be told apart, so they are written as the manifest has them.
      const isUnique = count(liveSteps, step) === 1 && count(wantedSteps, step) === 1;
      const before = isUnique ? live[liveSteps.indexOf(step)] : undefined;
      result.push(this.#merge(before, wanted[index] ?? null, inside(place, step, result.length)));
      if (wantedSteps.lastIndexOf(step) !== index) continue;
      for (const [at, each] of liveSteps.entries()) if (each === step) addLeftovers(at + 1);
    }
    return result;
  }

  /** A function that gives a list item's FieldsV1 step. Undefined for a list that is replaced whole. */
  #itemSteps(path: FieldPath): ((item: Json) => string) | undefined {
    const steps = this.#all.stepsBelow(path).filter(isItemStep);
    const known = new Map(steps.map((step) => [canonicalJson(JSON.parse(step.slice(2))), step]));
    const stepFor = (prefix: string, selector: Json): string =>
      known.get(canonicalJson(selector)) ?? prefix + canonicalJson(selector);
    if (steps.length === 0) return undefined;
    if (steps.some((step) => step.startsWith('v:'))) return (item) => stepFor('v:', item);
    const keys = [...new Set([...known.keys()].flatMap((text) => Object.keys(JSON.parse(text) as JsonObject)))];
    // An item that lacks a key is listed under the key's default.
    return (item) =>
      steps.find((step) => valueAtPath([item], [step]) !== undefined) ??
      stepFor('k:', Object.fromEntries(keys.map((key) => [key, keyValueOf(item, key)])));
  }
}

/**
 * Whether a list in the live object has two items with one key. Server-side apply then may write the manifest's item
 * over each of them, instead of leaving one.
 */
export function hasDuplicateItems(live: LiveObject): boolean {
  const owned = FieldSet.union(managedFields(live).map(fieldsOf));
  return owned.paths.some((path) => {
    if (!path.at(-1)?.startsWith('k:')) return false;
    const [list, first] = [valueAtPath(live, path.slice(0, -1)), valueAtPath(live, path)];
    return (
      Array.isArray(list) &&
      valueAtPath(
        list.filter((item) => item !== first),
        path.slice(-1),
      ) !== undefined
    );
  });
}

/** The JSON merge patch that turns one object into the other. */
export function patchBetween(from: JsonObject, to: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.keys({ ...from, ...to }).flatMap((name) => {
      const [before, after] = [valueAt(from, name), valueAt(to, name)];
      if (before !== undefined && after !== undefined && sameJson(before, after)) return [];
      return [[name, isObject(before) && isObject(after) ? patchBetween(before, after) : (after ?? null)]];
    }),
  );
}
