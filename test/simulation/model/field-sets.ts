// Sets of fields, kept in the form that `managedFields` shows them in. No function changes its arguments.
import { type Json, canonicalJson } from '../../../src/base/json.js';
import { same } from './values.js';

/**
 * A tree of fields, keyed by path element. An empty set is the field itself, which is written "." if it has children.
 */
export interface Fields {
  [step: string]: Fields;
}

const ITSELF: Fields = {};
const byName = (item: any) => ({ name: item.name });
/** The lists that server-side apply merges item by item. Every other list is atomic. */
const LIST_KEYS: Record<string, (item: any) => object> = {
  containers: byName,
  initContainers: byName,
  env: byName,
  volumes: byName,
  volumeMounts: ({ mountPath }) => ({ mountPath }),
  ports: ({ containerPort, port, protocol = 'TCP' }) => ({ containerPort, port, protocol }),
};
const ATOMIC_MAPS = new Set(['selector', 'nodeSelector']);

export function isEmpty(fields: object): boolean {
  for (const _ in fields) return !_;
  return true;
}

/** A value's children by path element, or undefined if the value is atomic. Custom kinds have no keyed lists. */
function partsOf(step: string, value: Json | undefined, builtin: boolean): Map<string, Json> | undefined {
  if (typeof value !== 'object' || value === null || step.startsWith('k:{"uid"')) return undefined;
  const name = step.slice(2);
  if (Array.isArray(value)) {
    if (name === 'finalizers') return new Map(value.map((item) => [`v:${JSON.stringify(item)}`, item]));
    const keyOf = name === 'ownerReferences' ? ({ uid }: any) => ({ uid }) : builtin && LIST_KEYS[name];
    return keyOf ? new Map(value.map((item) => [`k:${canonicalJson(keyOf(item))}`, item])) : undefined;
  }
  if (builtin && ATOMIC_MAPS.has(name)) return undefined;
  const parts = new Map<string, Json>();
  for (const key in value) if (value[key] !== undefined) parts.set(`f:${key}`, value[key]);
  return parts;
}

function assemble(like: Json | undefined, parts: Map<string, Json>): Json {
  if (Array.isArray(like)) return [...parts.values()];
  const object: Record<string, Json> = {};
  for (const [step, part] of parts) object[step.slice(2)] = part;
  return object;
}

/** The fields that applying this value takes ownership of. Without a schema, that includes each map itself. */
export function fieldsIn(value: Json, builtin: boolean, step = ''): Fields {
  const parts = partsOf(step, value, builtin);
  if (!parts?.size) return ITSELF;
  const fields: Fields = step.startsWith('k:') || (step && !builtin) ? { '.': ITSELF } : {};
  for (const [below, part] of parts) fields[below] = fieldsIn(part, builtin || below === 'f:metadata', below);
  return fields;
}

/** The fields that `after` adds or changes. With the two swapped, those that it removes or changes. */
export function changedFields(before: any, after: any, builtin: boolean, step = ''): Fields | undefined {
  if (before === after) return undefined;
  // A map that was left as null is still the same map.
  const parts = partsOf(step, after === null ? {} : after, builtin);
  if (!parts) return same(before, after) ? undefined : ITSELF;
  const earlier = partsOf(step, before === null ? {} : before, builtin);
  const fields: Fields = {};
  for (const [below, part] of parts) {
    const changed = changedFields(earlier?.get(below), part, builtin, below);
    if (changed) fields[below] = changed;
  }
  if (isEmpty(fields)) return earlier ? undefined : ITSELF;
  return earlier ? fields : { '.': ITSELF, ...fields };
}

const spelledOut = (fields: Fields): Fields => (isEmpty(fields) ? { '.': ITSELF } : fields);

function shortened(fields: Fields): Fields | undefined {
  const steps = Object.keys(fields);
  return steps.length === 0 ? undefined : steps.length === 1 && steps[0] === '.' ? ITSELF : fields;
}

export function plus(a: Fields | undefined, b: Fields | undefined): Fields | undefined {
  if (!a || !b || a === b) return a ?? b;
  const result = { ...spelledOut(a) };
  for (const [step, below] of Object.entries(spelledOut(b))) {
    result[step] = step === '.' ? ITSELF : plus(result[step], below)!;
  }
  return shortened(result);
}

export function minus(a: Fields | undefined, b: Fields | undefined): Fields | undefined {
  if (!a || !b) return a;
  const taken = spelledOut(b);
  const result: Fields = {};
  for (const [step, below] of Object.entries(spelledOut(a))) {
    const left = step === '.' ? (taken[step] ? undefined : below) : minus(below, taken[step]);
    if (left) result[step] = left;
  }
  return shortened(result);
}

/** The live value with an applied one laid over it. */
export function overlay(live: any, applied: any, builtin: boolean, step = ''): any {
  const [parts, over] = [partsOf(step, live, builtin), partsOf(step, applied, builtin)];
  if (!parts || !over) return applied;
  for (const [below, part] of over) parts.set(below, overlay(parts.get(below), part, builtin, below));
  if (!Array.isArray(applied)) return assemble(applied, parts);
  // The applied items come in the applied order, and the others keep their places.
  const order = [...over.keys()];
  return [...parts.keys()].map((below) => parts.get(over.has(below) ? order.shift()! : below));
}

/** Removes the fields that were applied earlier and now have no owner. A map without a schema is left as null. */
export function prune(value: any, once: Fields, owned: Fields | undefined, builtin: boolean, step = ''): any {
  const parts = partsOf(step, value, builtin);
  if (!parts) return value;
  for (const below in once) {
    if (!parts.has(below)) continue;
    const hasSchema = builtin || below === 'f:metadata';
    // Without a schema, a map that has lost its owner goes whole, with whatever others have put in it.
    const isKept = owned?.[below] && (hasSchema || !spelledOut(once[below])['.'] || spelledOut(owned[below])['.']);
    if (!isKept && below !== 'f:metadata') parts.delete(below);
    else parts.set(below, prune(parts.get(below), once[below], owned?.[below], hasSchema, below));
  }
  return step && !builtin && parts.size === 0 && !isEmpty(value) ? null : assemble(value, parts);
}
