// Finds a manifest's fields in a live object, whose lists may have other elements or another order.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { type Pointer, parsePointer, pointersBelow } from '../../api/kubernetes/ignored-fields.js';
import { type Json, isObject, valueAt } from '../../base/json.js';
import { pairElements } from '../apply/retain/pair-elements.js';

/** The live value at each pointer that has one. Without a manifest, list elements are found by position. */
export function liveValuesAt(
  pointers: readonly string[],
  manifest: Manifest | undefined,
  live: Manifest,
): Record<string, Json> {
  const all = pointers.map(parsePointer);
  const entries = pointers.map((text) => [text, follow(parsePointer(text), manifest, live, all)] as const);
  return Object.fromEntries(entries.flatMap(([text, value]) => (isValue(value) ? [[text, value]] : [])));
}

const isValue = (value: Json | undefined): value is Json => value !== undefined && value !== null && value !== '';

function follow(
  [step, ...rest]: Pointer,
  wanted: Json | undefined,
  live: Json | undefined,
  all: readonly Pointer[],
): Json | undefined {
  if (step === undefined) return live;
  const below = pointersBelow(all, step);
  if (!Array.isArray(live)) return follow(rest, valueAt(wanted, step), valueAt(live, step), below);
  const index = Number(step);
  if (!Array.isArray(wanted)) return follow(rest, undefined, live[index], below);
  const counterpart = wanted.some(isObject)
    ? live[pairElements(wanted, live, all, undefined).get(index) ?? -1]
    : scalarFor(index, wanted, live);
  return follow(rest, wanted[index], counterpart, below);
}

/** An argument such as `--password=…` may have moved, so of those that only the live list has, take the most alike. */
function scalarFor(index: number, wanted: readonly Json[], live: readonly Json[]): Json | undefined {
  const own = wanted[index];
  if (own === undefined || live.includes(own)) return own;
  const flagOf = (item: Json | undefined): string =>
    typeof item === 'string' ? (/^-[^=]*=/.exec(item)?.[0] ?? '') : '';
  const candidates = live.filter((item) => !wanted.includes(item) && flagOf(item) === flagOf(own));
  const afterSame = live[live.indexOf(wanted[index - 1] ?? null) + 1];
  return [afterSame, live[index], ...(flagOf(own) ? candidates : [])].find(
    (item) => item !== undefined && candidates.includes(item),
  );
}

/** A copy of the manifest with these values, by JSON pointer. */
export function withValuesAt(manifest: Manifest, values: Readonly<Record<string, Json>>): Manifest {
  const put = (parent: Json | undefined, [step, ...rest]: Pointer, value: Json): Json => {
    if (step === undefined) return value;
    if (Array.isArray(parent)) return parent.map((item, at) => (String(at) === step ? put(item, rest, value) : item));
    return { ...(isObject(parent) && parent), [step]: put(valueAt(parent, step), rest, value) };
  };
  return Object.entries(values).reduce(
    (result, [pointer, value]) => put(result, parsePointer(pointer), value) as Manifest,
    manifest,
  );
}
