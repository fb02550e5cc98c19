import { isObject, stringAt } from '../../base/json.js';
import type { Cluster } from './cluster.js';

/**
 * Matches the escape `$${`, which stands for a literal `${`, or a `${cluster.…}` variable, even one without its closing
 * brace.
 */
const TOKEN = /\$\$\{|\$\{cluster\.([^{}]*)(\}?)/g;

export const CLUSTER_FIELDS = ['name', 'region', 'provider', 'zone'];

/**
 * Replaces each `${cluster.NAME}` in a text with `valueOf(NAME)`. A variable without its closing brace is passed as ''.
 */
export function substituteInText(text: string, valueOf: (variable: string) => string): string {
  return text.replace(TOKEN, (_, variable?: string, closed?: string) =>
    variable === undefined ? '${' : valueOf(closed ? variable : ''),
  );
}

/**
 * Substitutes the variables in every string and key of a value. Substituted text is not scanned for variables again.
 */
export function substituteVariables<Value>(value: Value, valueOf: (variable: string) => string): Value {
  if (typeof value === 'string') return substituteInText(value, valueOf) as Value;
  if (Array.isArray(value)) return value.map((item: unknown) => substituteVariables(item, valueOf)) as Value;
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [
    substituteInText(key, valueOf),
    substituteVariables(item, valueOf),
  ]);
  return Object.fromEntries(entries) as Value;
}

export function variablesIn(value: unknown): string[] {
  const found = new Set<string>();
  substituteVariables(value, (variable) => {
    found.add(variable);
    return '';
  });
  return [...found];
}

/**
 * Splits a variable such as `labels.KEY` or `annotations.KEY` into its map and key. Undefined for any other variable.
 */
export function keyedVariable(variable: string): { map: 'labels' | 'annotations'; key: string } | undefined {
  const map = (['labels', 'annotations'] as const).find((name) => variable.startsWith(`${name}.`));
  return map && { map, key: variable.slice(map.length + 1) };
}

/** For messages: what a Cluster needs for the variable to have a value. */
export function neededFor(variable: string): string {
  const keyed = keyedVariable(variable);
  if (keyed) return `the ${keyed.map.slice(0, -1)} ${keyed.key}`;
  return variable === 'zone' ? 'exactly one zone' : `spec.${variable}`;
}

/**
 * The value of a `${cluster.…}` variable, or undefined if the cluster has none. A cluster with several zones has no
 * `zone`.
 */
export function variableOf(
  cluster: Pick<Cluster, 'name' | 'labels' | 'annotations' | 'spec'>,
  variable: string,
): string | undefined {
  const keyed = keyedVariable(variable);
  if (keyed) return stringAt(cluster[keyed.map], keyed.key);
  if (variable === 'name') return cluster.name;
  if (variable === 'zone') return cluster.spec.zones?.length === 1 ? cluster.spec.zones[0] : undefined;
  return stringAt(cluster.spec, variable);
}
