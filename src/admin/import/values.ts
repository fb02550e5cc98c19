// Helm values, as the three tools combine them.
import { SOPS_START } from '../../api/protocol/secrets.js';
import { type Json, type JsonObject, canonicalJson, isObject, sameJson, valueAt } from '../../base/json.js';
import { mergeValues } from '../../source/helm/values.js';

export function mergeLayers(layers: readonly { readonly values: JsonObject }[]): JsonObject {
  return layers.reduce((merged, { values }) => mergeValues(merged, values), {});
}

export const isEmpty = (values: object): boolean => Object.keys(values).length === 0;

/** The part of `values` that survives a merge of `over`. */
export function withoutOverridden(values: JsonObject, over: JsonObject): JsonObject {
  const kept = Object.entries(values).flatMap(([key, value]): [string, Json | undefined][] => {
    const other = valueAt(over, key);
    if (other === undefined) return [[key, value]];
    const rest = isObject(value) && isObject(other) ? withoutOverridden(value, other) : {};
    return isEmpty(rest) ? [] : [[key, rest]];
  });
  return Object.fromEntries(kept);
}

/** The values that all of these have in common. */
export function commonValues([first = {}, ...others]: readonly JsonObject[]): JsonObject {
  const shared = Object.entries(first).flatMap(([key, value]): [string, Json | undefined][] => {
    const all = [value, ...others.map((other) => valueAt(other, key))];
    if (all.every((each) => each !== undefined && sameJson(each, value))) return [[key, value]];
    const inner = all.every(isObject) ? commonValues(all) : {};
    return isEmpty(inner) ? [] : [[key, inner]];
  });
  return Object.fromEntries(shared);
}

/** Changes every string of a value. Keys are changed too if `changeKey` is given. */
export function mapStrings(value: Json, change: (text: string) => Json, changeKey = (key: string) => key): Json {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change, changeKey));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [changeKey(key), mapStrings(item ?? null, change, changeKey)]),
  );
}

const MAX_INDEX = 1000;

/** The steps of a `--set` name such as `a.b[0].c\.d`. Undefined if Helm would refuse it. */
function stepsOf(name: string): (string | number)[] | undefined {
  const parts = name.split(/(?<!\\)\./).map((part) => /^((?:\\.|[^[\\=,])+)((?:\[\d+\])*)$/.exec(part));
  if (parts.includes(null)) return undefined;
  const steps = parts.flatMap((match) => [
    (match?.[1] ?? '').replace(/\\(.)/g, '$1'),
    ...(match?.[2]?.match(/\d+/g) ?? []).map(Number),
  ]);
  return steps.some((step) => typeof step === 'number' && step > MAX_INDEX) ? undefined : steps;
}

/**
 * Sets one value as `helm --set NAME=…` does. `below` are the values that these will be merged over. Undefined if the name
 * is not valid.
 */
export function setValue(values: JsonObject, name: string, value: Json, below: JsonObject): JsonObject | undefined {
  const set = (parent: Json | undefined, [step, ...rest]: readonly (string | number)[]): Json => {
    if (step === undefined) return value;
    if (typeof step === 'string') return { ...(isObject(parent) && parent), [step]: set(valueAt(parent, step), rest) };
    const list = Array.isArray(parent) ? parent : [];
    const length = Math.max(list.length, step + 1);
    return Array.from({ length }, (_, index) => (index === step ? set(list[index], rest) : (list[index] ?? null)));
  };
  const steps = stepsOf(name);
  if (!steps) return undefined;
  // A list replaces the one below it, so setting one item means repeating the others.
  const toList = steps.slice(
    0,
    Math.max(
      0,
      steps.findIndex((step) => typeof step === 'number'),
    ),
  ) as string[];
  const list = toList.length > 0 && valueAt(values, ...toList) === undefined ? valueAt(below, ...toList) : undefined;
  if (list === undefined) return set(values, steps) as JsonObject;
  if (canonicalJson(list).includes(SOPS_START)) return undefined;
  const withList = toList.reduceRight((inner: Json, key) => ({ [key]: inner }), list) as JsonObject;
  return set(mergeValues(values, withList), steps) as JsonObject;
}

/** The value that `helm --set` makes of a text, or with `asString`, `--set-string`. */
export function typedValue(text: string, asString = false): Json {
  const list = /^\{([^]*)\}$/.exec(text)?.[1];
  if (list !== undefined) return list.split(/(?<!\\),/).map((item) => typedValue(item, asString));
  const plain = text.replace(/\\([^])/g, '$1');
  if (asString) return plain;
  if (/^(true|false)$/i.test(plain)) return plain.toLowerCase() === 'true';
  if (/^null$/i.test(plain)) return null;
  if (!/^(0|[1-9]\d{0,17}|[-+]\d{1,18})$/.test(plain)) return plain;
  return Number.isSafeInteger(Number(plain)) ? Number(plain) : BigInt(plain);
}
