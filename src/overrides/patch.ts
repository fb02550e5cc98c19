import type { OverrideOperator } from '../api/source/override.js';
import { isObject, type Json } from '../base/json.js';

// The JSON Patch libraries refuse or skip keys such as `__proto__`, quote the document in their errors, and lack
// Karmada's negative indexes.

/** Why an override cannot be applied, and the mend. It never quotes a value, which may be a Secret's. */
export class OverrideError extends Error {
  override readonly name = 'OverrideError';
}

/** Leaves room for the Work around a manifest, within the depth that YAML is read to. */
const MAX_DEPTH = 190;

export function checkDepth(value: Json | undefined, depth: number): void {
  if (depth > MAX_DEPTH) throw new OverrideError(`values would nest more than ${MAX_DEPTH} levels deep. Flatten them.`);
  if (typeof value === 'object' && value !== null) for (const item of Object.values(value)) checkDepth(item, depth + 1);
}

export function segmentsOf(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Where a step points in a list. A negative one counts from the end, and an insertion may go just past it. */
function indexIn(list: readonly Json[], step: string, inserting: boolean): number | undefined {
  const places = list.length + Number(inserting);
  if (step === '-') return inserting ? list.length : undefined;
  if (!/^-?\d+$/.test(step)) return undefined;
  const index = Number(step) < 0 ? places + Number(step) : Number(step);
  return index >= 0 && index < places ? index : undefined;
}

function childOf(parent: Json | undefined, step: string, keyPrefix = ''): Json | undefined {
  if (Array.isArray(parent)) return parent[indexIn(parent, step, false) ?? -1];
  return isObject(parent) && Object.hasOwn(parent, keyPrefix + step) ? parent[keyPrefix + step] : undefined;
}

export function lookUp(root: Json, pointer: string): Json | undefined {
  return segmentsOf(pointer).reduce<Json | undefined>((parent, step) => childOf(parent, step), root);
}

/**
 * One RFC 6902 operation. The result shares with `root` all that it does not change. `keyPrefix` is for a document in
 * which every key carries one.
 */
export function patched<Root extends Json>(
  root: Root,
  pointer: string,
  operator: OverrideOperator,
  value: Json,
  keyPrefix = '',
): Root {
  const steps = segmentsOf(pointer);
  checkDepth(value, steps.length);
  const visit = (parent: Json, depth: number): Json => {
    const step = steps[depth] ?? '';
    const action = depth === steps.length - 1 ? operator : 'descend';
    const child = childOf(parent, step, keyPrefix);
    const missing = (): OverrideError => new OverrideError(describeMissing(pointer, depth, parent, action));
    if (child === undefined && action !== 'add') throw missing();
    const items = action === 'remove' ? [] : [action === 'descend' ? visit(child ?? null, depth + 1) : value];
    if (Array.isArray(parent)) {
      const index = indexIn(parent, step, action === 'add');
      if (index === undefined) throw missing();
      return parent.toSpliced(index, action === 'add' ? 0 : 1, ...items);
    }
    if (!isObject(parent)) throw missing();
    // A computed key makes a property of its own, even `__proto__`.
    const copy = { ...parent, [keyPrefix + step]: items[0] };
    if (action === 'remove') delete copy[keyPrefix + step];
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
  if (!isObject(parent)) return `${above} is not a mapping or a list. Replace it as a whole.`;
  const mend = {
    add: 'Correct the path.',
    descend: 'Add it first, or correct the path.',
    replace: 'Use "add", or correct the path.',
    remove: 'Correct the path, or select only resources that have it.',
  }[action];
  return `${here} does not exist. ${mend}`;
}
