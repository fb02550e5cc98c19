import { isObject, stringAt } from '../../base/json.js';
import type { Cluster } from './cluster.js';

/** `$${`, which stands for a literal `${`, or a variable, which may lack its closing brace. */
const TOKEN = /\$\$\{|\$\{cluster\.([^{}]*)(\}?)/g;

export const CLUSTER_FIELDS = ['name', 'region', 'provider', 'zone'];

/** Fills in a text. A variable is what follows `cluster.`; one that is never closed is passed as ''. */
export function substituteInText(text: string, valueOf: (variable: string) => string): string {
  return text.replace(TOKEN, (_, variable?: string, closed?: string) =>
    variable === undefined ? '${' : valueOf(closed ? variable : ''),
  );
}

/** Fills in every string and key of a value. What is filled in is not looked at again. */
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

/** `labels.KEY` as its two parts; undefined for any other variable. */
export function keyedVariable(variable: string): { map: 'labels' | 'annotations'; key: string } | undefined {
  const map = (['labels', 'annotations'] as const).find((name) => variable.startsWith(`${name}.`));
  return map && { map, key: variable.slice(map.length + 1) };
}

/** Undefined if the cluster lacks it. One with several zones has no single `zone`. */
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
