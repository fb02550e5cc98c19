import { type Json, isObject } from './json.js';

export type Scalar = Exclude<Json, object>;

export interface Leaf {
  /** The keys and list indexes that lead to the value. */
  readonly path: readonly string[];
  readonly leaf: Scalar;
}

/** Every scalar in a value. */
export function leavesOf(root: Json | undefined): Leaf[] {
  const leaves: Leaf[] = [];
  mapLeaves(root ?? {}, (leaf, path) => {
    leaves.push({ path: [...path], leaf });
    return leaf;
  });
  return leaves;
}

/**
 * Replaces every scalar in a value. A part in which nothing changes is returned as the same object. The path is reused
 * between calls, so copy it to keep it.
 */
export function mapLeaves<Value extends Json>(
  root: Value,
  change: (leaf: Scalar, path: readonly string[]) => Json,
): Value {
  const path: string[] = [];
  const visit = (value: Json): Json => {
    if (typeof value !== 'object' || value === null) return change(value, path);
    let isChanged = false;
    const entries = Object.entries(value).map(([key, child]) => {
      path.push(key);
      const result = child === undefined ? child : visit(child);
      path.pop();
      isChanged ||= !Object.is(result, child);
      return [key, result] as const;
    });
    if (!isChanged) return value;
    return isObject(value) ? Object.fromEntries(entries) : entries.map(([, child]) => child as Json);
  };
  return visit(root) as Value;
}

/** The value at a path of keys and list indexes. */
export function leafAt(root: Json | undefined, path: readonly string[]): Json | undefined {
  let value = root;
  for (const key of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return undefined;
    value = (value as Record<string, Json>)[key];
  }
  return value;
}
