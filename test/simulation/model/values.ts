import { type Json, type JsonObject, isObject } from '../../../src/base/json.js';

/** A copy as it would arrive over the wire: without undefined fields, and here without null ones too. */
export function received<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(received) as Value;
  if (!isObject(value)) return value;
  const copy: JsonObject = {};
  for (const key in value) if (value[key] !== undefined && value[key] !== null) copy[key] = received(value[key]);
  return copy as Value;
}

/** Deep equality that treats an undefined field as absent. Parts that are the same object are not traversed. */
export function same(a: any, b: any): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b || Array.isArray(a) !== Array.isArray(b)) return false;
  if (Array.isArray(a)) return a.length === b.length && a.every((item, index) => same(item, b[index]));
  for (const key in a) if (!same(a[key], b[key])) return false;
  for (const key in b) if (a[key] === undefined && b[key] !== undefined) return false;
  return true;
}

/** RFC 7386. What the patch leaves alone is shared with the target. */
export function mergePatch(target: Json | undefined, patch: Json): any {
  if (!isObject(patch)) return received(patch);
  const result: JsonObject = isObject(target) ? { ...target } : {};
  for (const key in patch) {
    const value = patch[key];
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = mergePatch(result[key], value);
  }
  return result;
}

/** Kubernetes keeps whole seconds. */
export const timestamp = (ms: number): string => `${new Date(ms).toISOString().slice(0, 19)}Z`;
