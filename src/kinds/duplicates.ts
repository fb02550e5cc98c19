// Environment variables that a container defines twice, as charts do when `extraEnv` overrides a default. kubectl takes
// such a list and the last value wins, but server-side apply refuses it.
import type { Manifest } from '../api/kubernetes/identity.js';
import type { FieldProblem } from '../api/source/schemas/check.js';
import { type Json, type JsonObject, isObject, sameJson, stringAt, valueAt } from '../base/json.js';

const POD_SPECS = [
  ['spec'],
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
  ['template', 'spec'],
];

interface Variables {
  readonly path: readonly (string | number)[];
  readonly container: string;
  readonly env: readonly Json[];
}

function variablesIn(manifest: JsonObject): Variables[] {
  return POD_SPECS.flatMap((podSpec) =>
    ['initContainers', 'containers'].flatMap((list) => {
      const containers = valueAt(manifest, ...podSpec, list);
      return (Array.isArray(containers) ? containers : []).flatMap((container, index) => {
        const env = valueAt(container, 'env');
        const path = [...podSpec, list, index, 'env'];
        return Array.isArray(env) ? [{ path, container: stringAt(container, 'name') ?? '', env }] : [];
      });
    }),
  );
}

/** For each variable, the index of its next definition, or -1. */
function redefinitions(env: readonly Json[]): number[] {
  const names = env.map((variable) => stringAt(variable, 'name'));
  return names.map((name, index) => (name === undefined ? -1 : names.indexOf(name, index + 1)));
}

/** Whether a value refers to this definition as `$(NAME)` before the next one replaces it, as in `$(PATH):/opt`. */
function isUsed(env: readonly Json[], index: number, next: number): boolean {
  const reference = `$(${stringAt(env[index], 'name')})`;
  return env.slice(index + 1, next + 1).some((variable) => stringAt(variable, 'value')?.includes(reference));
}

/** The definitions that have no effect, each with the index of the one that replaces it. */
function shadowed(env: readonly Json[]): Map<number, number> {
  const pairs = [...redefinitions(env).entries()];
  return new Map(pairs.filter(([index, next]) => next >= 0 && !isUsed(env, index, next)));
}

export function duplicateVariableWarnings(manifest: JsonObject): FieldProblem[] {
  return variablesIn(manifest).flatMap(({ path, container, env }) =>
    [...shadowed(env).values()].map((next) => ({
      severity: 'warning',
      path: [...path, next, 'name'],
      code: 'DuplicateVariable',
      message: `Container ${container} defines the variable ${stringAt(env[next], 'name')} more than once, and the last value wins. Remove the earlier one.`,
    })),
  );
}

/**
 * Drops the definitions that have no effect. Returns `manifest` itself if there are none. A container that `live`
 * already runs with the same list keeps them, or adopting a workload would restart its pods for nothing.
 */
export function withoutShadowedVariables(manifest: Manifest, live?: Manifest): Manifest {
  return variablesIn(manifest).reduce((result, variables) => {
    const dropped = shadowed(variables.env);
    if (dropped.size === 0 || (live && variablesIn(live).some((each) => isSameList(each, variables)))) return result;
    const kept = variables.env.filter((_, index) => !dropped.has(index));
    return replaced(result, variables.path, kept) as Manifest;
  }, manifest);
}

/** `valueFrom` is not compared, because the API server adds defaults to it. */
function isSameList(a: Variables, b: Variables): boolean {
  const pairsOf = ({ env }: Variables): Json[] =>
    env.map((variable) => ['name', 'value'].map((field) => stringAt(variable, field) ?? ''));
  return a.container === b.container && sameJson(pairsOf(a), pairsOf(b));
}

function replaced(value: Json | undefined, [step, ...rest]: Variables['path'], replacement: Json): Json {
  if (step === undefined) return replacement;
  if (Array.isArray(value))
    return value.map((item, index) => (index === step ? replaced(item, rest, replacement) : item));
  return { ...(isObject(value) && value), [step]: replaced(valueAt(value, String(step)), rest, replacement) };
}
