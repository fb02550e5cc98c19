import type { OverrideOperator } from '../api/source/override.js';
import { isObject, type Json } from '../base/json.js';

// JSON Patch, written by hand because the libraries refuse or skip keys such as `__proto__`, quote the document in
// their errors, and lack Karmada's negative indexes.

/**
 * Says why an override cannot be applied, and how to fix it. The message never quotes a value, which may be a Secret's.
 */
export class OverrideError extends Error {
  override readonly name = 'OverrideError';
}

/** A little under the YAML parser's limit on nesting, because the agent reads the manifest nested inside a Work. */
const MAX_DEPTH = 190;

export function checkDepth(value: Json | undefined, depth: number): void {
  if (depth > MAX_DEPTH) throw new OverrideError(`values would nest more than ${MAX_DEPTH} levels deep. Flatten them.`);
  if (typeof value === 'object' && value !== null) for (const item of Object.values(value)) checkDepth(item, depth + 1);
}

export function segmentsOf(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((segment) => segment.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/**
 * The list index that a path segment names, or undefined if it is invalid or out of range. A negative index counts from
 * the end. When `inserting`, the position after the last item is valid too, and `-` names it.
 */
function indexIn(list: readonly Json[], segment: string, inserting: boolean): number | undefined {
  const places = list.length + Number(inserting);
  if (segment === '-') return inserting ? list.length : undefined;
  if (!/^-?\d+$/.test(segment)) return undefined;
  const index = Number(segment) < 0 ? places + Number(segment) : Number(segment);
  return index >= 0 && index < places ? index : undefined;
}

function childOf(parent: Json | undefined, segment: string, keyPrefix = ''): Json | undefined {
  if (Array.isArray(parent)) return parent[indexIn(parent, segment, false) ?? -1];
  return isObject(parent) && Object.hasOwn(parent, keyPrefix + segment) ? parent[keyPrefix + segment] : undefined;
}

export function lookUp(root: Json, pointer: string): Json | undefined {
  return segmentsOf(pointer).reduce<Json | undefined>((parent, segment) => childOf(parent, segment), root);
}

/**
 * Applies one RFC 6902 (JSON Patch) operation. `root` is not modified, and the result shares its unchanged parts.
 * `keyPrefix` is prepended to each object key in `pointer`. embedded.ts needs that, because it prefixes every key of an
 * embedded JSON document to stop JavaScript from reordering numeric keys.
 */
export function patched<Root extends Json>(
  root: Root,
  pointer: string,
  operator: OverrideOperator,
  value: Json,
  keyPrefix = '',
): Root {
  const segments = segmentsOf(pointer);
  checkDepth(value, segments.length);
  const visit = (parent: Json, depth: number): Json => {
    const segment = segments[depth] ?? '';
    const action = depth === segments.length - 1 ? operator : 'descend';
    const child = childOf(parent, segment, keyPrefix);
    const missing = (): OverrideError => new OverrideError(describeMissing(pointer, depth, parent, action));
    if (child === undefined && action !== 'add') throw missing();
    const items = action === 'remove' ? [] : [action === 'descend' ? visit(child ?? null, depth + 1) : value];
    if (Array.isArray(parent)) {
      const index = indexIn(parent, segment, action === 'add');
      if (index === undefined) throw missing();
      return parent.toSpliced(index, action === 'add' ? 0 : 1, ...items);
    }
    if (!isObject(parent)) throw missing();
    // A computed key in a literal defines an own property, so a key named `__proto__` cannot change the prototype.
    const copy = { ...parent, [keyPrefix + segment]: items[0] };
    if (action === 'remove') delete copy[keyPrefix + segment];
    return copy;
  };
  return visit(root, 0) as Root;
}

function describeMissing(pointer: string, depth: number, parent: Json, action: OverrideOperator | 'descend'): string {
  const written = pointer.split('/');
  const [above, here] = [
    written.slice(0, depth + 1).join('/') || 'the document',
    written.slice(0, depth + 2).join('/'),
  ];
  if (Array.isArray(parent))
    return `${here} does not exist: the list has ${parent.length} items, counted from 0. Correct the index.`;
  if (!isObject(parent))
    return `${above} is not a mapping or a list, so the path cannot point inside it. Correct the path, or replace the whole value.`;
  const fix = {
    add: 'Correct the path.',
    descend: 'Add it first, or correct the path.',
    replace: 'Use "add", or correct the path.',
    remove: 'Correct the path, or select only resources that have it.',
  }[action];
  return `${here} does not exist. ${fix}`;
}
