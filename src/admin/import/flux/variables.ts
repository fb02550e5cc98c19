// Flux's `postBuild` variables, which follow bash.
import { type Json, type JsonObject, valueAt } from '../../../base/json.js';
import { mappingIn } from '../read/repository.js';
import { mapStrings } from '../values.js';

/** A variable's value. Null means that it has one, which is encrypted or only in the cluster. */
export type Lookup = (name: string) => string | null | undefined;

const REFERENCE = /\$\$|\$\{((?:[^{}]|\$\{[^{}]*\})*)\}/g;

/** Undefined if the expression's value is not known here. */
function evaluate(expression: string, lookUp: Lookup, expand: (text: string) => string): string | undefined {
  const [, name, operation = ''] = /^([A-Za-z_]\w*)([^]*)$/.exec(expression) ?? [];
  const value = name === undefined ? null : lookUp(name);
  if (value === null) return undefined;
  const fallback = /^(?::[-=]|=)([^]*)$/.exec(operation)?.[1];
  if (fallback !== undefined) return value || expand(fallback);
  return value === undefined ? undefined : transform(value, operation);
}

function transform(value: string, operation: string): string | undefined {
  const cases: Record<string, string> = { '': value, '^^': value.toUpperCase(), ',,': value.toLowerCase() };
  if (Object.hasOwn(cases, operation)) return cases[operation];
  const [, from, length] = /^:(\d+)(?::(\d+))?$/.exec(operation) ?? [];
  if (from !== undefined) return value.slice(Number(from)).slice(0, length === undefined ? undefined : Number(length));
  const [, all, old, replacement = ''] = /^\/(\/?)([^/\\$#%][^/\\$]*)\/([^\\$]*)$/.exec(operation) ?? [];
  if (old === undefined) return undefined;
  return all ? value.replaceAll(old, () => replacement) : value.replace(old, () => replacement);
}

/** Text that Flux writes without quotes before it substitutes. What is substituted then gets its type from YAML. */
const UNQUOTED = /^(?![-?:] |[\s,[\]{}#&*!|>'"%@`])(?![^]*(\n|: | #|[:\s]$))/;

/** Fills in an object's variables. One whose value is not known stays as it is written, and is named in `unknown`. */
export function substitute(object: JsonObject, lookUp: Lookup): { value: JsonObject; unknown: string[] } {
  const unknown = new Set<string>();
  const expand = (text: string): string =>
    text.replace(REFERENCE, (whole, expression?: string) => {
      const value = expression === undefined ? '$' : evaluate(expression, lookUp, expand);
      if (value === undefined) unknown.add(/^\w*/.exec(expression ?? '')?.[0] ?? '');
      return value ?? whole;
    });
  const retype = (text: string): Json => {
    const result = expand(text);
    if (result === text || !UNQUOTED.test(text)) return result;
    const typed = valueAt(mappingIn(`value: ${result}`), 'value');
    return typed === undefined ? result : typed;
  };
  return { value: mapStrings(object, retype, expand) as JsonObject, unknown: [...unknown] };
}
