// Sets of fields, and the FieldsV1 form in which `managedFields` holds them.
import { type Json, type JsonObject, isObject, sameJson, valueAt } from '../../../base/json.js';

/** A path of FieldsV1 steps: `f:NAME` is a field, `k:{KEYS}` a list item by its keys, and `v:VALUE` one by its value. */
export type FieldPath = readonly string[];

const idOf = (path: FieldPath): string => path.join('\0');

export class FieldSet {
  readonly #paths = new Map<string, FieldPath>();
  #steps: Map<string, Set<string>> | undefined;

  constructor(paths: Iterable<FieldPath> = []) {
    for (const path of paths) this.#paths.set(idOf(path), path);
  }

  /** In FieldsV1, a field is a member if it has no children, or has the child ".". */
  static parse(fieldsV1: JsonObject | undefined): FieldSet {
    const membersOf = (fields: JsonObject, parent: FieldPath): FieldPath[] =>
      Object.entries(fields).flatMap(([step, below]) => {
        if (step === '.') return [parent];
        const path = [...parent, step];
        return isObject(below) && Object.keys(below).length > 0 ? membersOf(below, path) : [path];
      });
    return new FieldSet(membersOf(fieldsV1 ?? {}, []));
  }

  static union(sets: readonly FieldSet[]): FieldSet {
    return new FieldSet(sets.flatMap((set) => set.paths));
  }

  get paths(): FieldPath[] {
    return [...this.#paths.values()];
  }

  get size(): number {
    return this.#paths.size;
  }

  has(path: FieldPath): boolean {
    return this.#paths.has(idOf(path));
  }

  /** Whether the set has this field, or a field inside it. */
  touches(path: FieldPath): boolean {
    return this.has(path) || this.stepsBelow(path).length > 0;
  }

  /** Whether the set has this field, or a field that contains it. */
  covers(path: FieldPath): boolean {
    return path.some((_, index) => this.has(path.slice(0, index + 1)));
  }

  /** The next steps of the members that lie inside this field. */
  stepsBelow(path: FieldPath): string[] {
    if (!this.#steps) {
      this.#steps = new Map();
      for (const member of this.#paths.values()) {
        for (const [index, step] of member.entries()) {
          const parent = idOf(member.slice(0, index));
          this.#steps.set(parent, (this.#steps.get(parent) ?? new Set<string>()).add(step));
        }
      }
    }
    return [...(this.#steps.get(idOf(path)) ?? [])];
  }

  filter(keep: (path: FieldPath) => boolean): FieldSet {
    return new FieldSet(this.paths.filter(keep));
  }

  toFieldsV1(parent: FieldPath = []): JsonObject {
    const children = this.stepsBelow(parent).map((step) => [step, this.toFieldsV1([...parent, step])] as const);
    return Object.fromEntries(children.length > 0 && this.has(parent) ? [['.', {}], ...children] : children);
  }
}

export const isItemStep = (step: string | undefined): boolean => step !== undefined && !step.startsWith('f:');

export function startsWith<Step>(path: readonly Step[], prefix: readonly Step[]): boolean {
  return prefix.every((step, index) => step === path[index]);
}

/** The value of one of a list item's keys. Ports are keyed by a protocol too, which most manifests leave to default. */
export function keyValueOf(item: Json, key: string): Json | undefined {
  return valueAt(item, key) ?? (key === 'protocol' ? 'TCP' : undefined);
}

/** The value at a path in a live object or a manifest, or undefined if there is none. */
export function valueAtPath(root: Json | undefined, path: FieldPath): Json | undefined {
  return path.reduce(childAt, root);
}

function childAt(value: Json | undefined, step: string): Json | undefined {
  if (!isItemStep(step)) return valueAt(value, step.slice(2));
  if (!Array.isArray(value)) return undefined;
  const selector = JSON.parse(step.slice(2)) as Json;
  if (step.startsWith('v:') || !isObject(selector)) return value.find((item) => sameJson(item, selector));
  const keys = Object.entries(selector);
  const has = (item: Json, [key, wanted]: (typeof keys)[number]): boolean =>
    sameJson(keyValueOf(item, key) ?? '', wanted);
  // A manifest may leave out a key that has a default, so an item also matches if it has some keys and lacks the rest.
  const hasOrLacks = (item: Json): boolean =>
    keys.some((key) => has(item, key)) && keys.every((key) => has(item, key) || keyValueOf(item, key[0]) === undefined);
  return value.find((item) => keys.every((key) => has(item, key))) ?? value.find(hasOrLacks);
}

/** The shortest start of the path that the value lacks, or has as null. Undefined if the value has the whole path. */
export function firstMissing(root: Json, path: FieldPath): FieldPath | undefined {
  let value: Json | undefined = root;
  for (const [index, step] of path.entries()) {
    value = childAt(value, step);
    if (value === undefined || value === null) return path.slice(0, index + 1);
  }
  return undefined;
}
