import { hash } from 'node:crypto';

/** JSON as Kubernetes reads it. A `bigint` holds an int64 that a `number` would round. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;

export interface JsonObject {
  [key: string]: Json | undefined;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at a path of keys, or undefined if some key is missing or its parent is not an object. */
export function valueAt(root: unknown, ...path: string[]): Json | undefined {
  let value = root;
  for (const key of path) value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value as Json | undefined;
}

export function stringAt(root: unknown, ...path: string[]): string | undefined {
  const value = valueAt(root, ...path);
  return typeof value === 'string' ? value : undefined;
}

export function numberAt(root: unknown, ...path: string[]): number | undefined {
  const value = valueAt(root, ...path);
  return typeof value === 'number' ? value : undefined;
}

export function objectAt(root: unknown, ...path: string[]): JsonObject | undefined {
  const value = valueAt(root, ...path);
  return isObject(value) ? value : undefined;
}

/** The objects in the list at a path. Anything else there counts as an empty list. */
export function objectsAt(root: unknown, ...path: string[]): JsonObject[] {
  const value = valueAt(root, ...path);
  return Array.isArray(value) ? value.filter(isObject) : [];
}

/** Orders strings by code unit, so that no result depends on the locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** JSON with sorted keys and exact big integers. Use it wherever a manifest becomes text: `JSON.stringify` throws on a bigint. */
export function canonicalJson(value: unknown, indent = ''): string {
  return writeCanonical(value, indent, indent && '\n');
}

/** Most keys and values are plain ASCII. Skipping `JSON.stringify` for those saves a fifth of the time of a digest. */
const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/;

const quoted = (text: string): string => (NEEDS_NO_ESCAPE.test(text) ? `"${text}"` : JSON.stringify(text));

function writeCanonical(given: unknown, indent: string, margin: string): string {
  const value = plainOf(given);
  if (typeof value === 'string') return quoted(value);
  if (typeof value === 'bigint') return value.toString();
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? 'null';
  const inner = margin + indent;
  let body = '';
  if (Array.isArray(value)) {
    for (const item of value) body += (body && ',') + inner + writeCanonical(item, indent, inner);
    return body ? `[${body}${margin}]` : '[]';
  }
  for (const key of sortedKeys(value)) {
    const field = (value as JsonObject)[key];
    if (field !== undefined)
      body += (body && ',') + inner + quoted(key) + (indent ? ': ' : ':') + writeCanonical(field, indent, inner);
  }
  return body ? `{${body}${margin}}` : '{}';
}

/**
 * Sorts an object's keys. Most objects have few, and an insertion sort for those makes `digest` a fifth faster than the
 * built-in sort does, on Node 20 and 24.
 */
function sortedKeys(value: object): string[] {
  const keys = Object.keys(value);
  if (keys.length > 16) return keys.sort();
  for (let next = 1; next < keys.length; next++) {
    const key = keys[next] as string;
    let at = next;
    for (; at > 0 && (keys[at - 1] as string) > key; at--) keys[at] = keys[at - 1] as string;
    keys[at] = key;
  }
  return keys;
}

function plainOf(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  // A Map or a Set has no own keys, so each would be written as `{}` and compare equal to every other.
  if (value instanceof Map || value instanceof Set)
    throw new TypeError(`A ${value.constructor.name} has no JSON form. Spread it into a list first.`);
  const holder = value as { toJSON?: () => unknown };
  return typeof holder.toJSON === 'function' ? holder.toJSON() : value;
}

/** Whether two values have the same canonical JSON. Sub-objects that both share are skipped, which makes this quick. */
export function sameJson(first: unknown, second: unknown): boolean {
  if (first === second) return true;
  const [a, b] = [plainOf(first), plainOf(second)];
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null)
    return a === b || canonicalJson(a) === canonicalJson(b);
  if (Array.isArray(a) || Array.isArray(b))
    return (
      Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, at) => sameJson(item, b[at]))
    );
  return sameFields(a as JsonObject, b as JsonObject);
}

/** A field that is undefined counts as absent. */
function sameFields(a: JsonObject, b: JsonObject): boolean {
  let unmatched = 0;
  for (const key of Object.keys(a)) {
    const [ours, theirs] = [a[key], Object.hasOwn(b, key) ? b[key] : undefined];
    if (ours === undefined) continue;
    if (theirs === undefined || !sameJson(ours, theirs)) return false;
    unmatched--;
  }
  for (const field of Object.values(b)) if (field !== undefined) unmatched++;
  return unmatched === 0;
}

const equals = new WeakMap<object, object>();

/** `sameJson`, with a positive result cached by object identity. Use it only on objects that are never mutated. */
export function sameJsonCached(older: object, newer: object): boolean {
  if (older === newer || equals.get(newer) === older) return true;
  if (!sameJson(older, newer)) return false;
  // Drop the link from `older` to its own predecessor, or the chain of links would keep every old version in memory.
  equals.delete(older);
  equals.set(newer, older);
  return true;
}

/** A short hash that is equal for equal content, whatever the order of keys. */
export function digest(value: unknown): string {
  return hash('sha256', canonicalJson(value)).slice(0, 20);
}

const digests = new WeakMap<object, string>();

/** `digest`, cached by object identity. Use it only on an object that is never mutated. */
export function digestCached(value: object): string {
  let result = digests.get(value);
  if (result === undefined) digests.set(value, (result = digest(value)));
  return result;
}

/** Parses JSON, or gives undefined if the text is something else, such as a proxy's HTML error page. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
