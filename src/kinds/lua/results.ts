import type { Manifest } from '../../api/kubernetes/identity.js';
import { type Amounts, addAmounts, formatAmounts } from '../../api/kubernetes/quantity.js';
import type { LabelSelector, Requirement } from '../../api/kubernetes/selectors.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type Json, type JsonObject, canonicalJson, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { HEALTHY, unhealthy } from '../health/verdicts.js';
import type { Dependency, ReplicaRequirements, Replicas } from '../interpreter.js';
import { MAX_STATUS_BYTES, reflectStatus } from '../reflection.js';
import { milliOf } from './kube.js';
import type { EmptyRule } from './stack.js';

type Value = Json | undefined;

const MAX_INT32 = 2 ** 31 - 1;
const OPERATORS: readonly Requirement['operator'][] = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

export function toReplicas(count: Value, requirements: Value): Replicas {
  if (typeof count !== 'number' || count < 0 || count > MAX_INT32) {
    throw unexpected(count, `a replica count from 0 to ${MAX_INT32}`);
  }
  if (requirements !== undefined && !isObject(requirements))
    throw unexpected(requirements, 'a table of replica requirements or nil');
  return replicasOf(Math.trunc(count), requestOf(requirements), objectAt(requirements, 'nodeClaim'));
}

/**
 * A workload with several components is never divided, so it counts as one replica that requests the total of all
 * components.
 */
export function toComponents(value: Value): Replicas | undefined {
  const components = listOf(value, 'a list of components').map((component) =>
    toReplicas(valueAt(component, 'replicas') ?? 0, valueAt(component, 'replicaRequirements')),
  );
  if (components.length === 0) return undefined;
  let total: Amounts = new Map();
  for (const { count, requirements } of components) {
    const each = [...requestOf(requirements)];
    total = addAmounts(total, new Map(each.map(([name, milli]) => [name, milli * BigInt(count)])));
  }
  const claims = components.map(({ requirements }) => requirements?.nodeClaim);
  const shared = claims.every((claim) => canonicalJson(claim) === canonicalJson(claims[0]));
  return replicasOf(1, total, shared ? claims[0] : undefined);
}

function requestOf(requirements: unknown): Amounts {
  const request = Object.entries(objectAt(requirements, 'resourceRequest') ?? {});
  const amounts = new Map(request.map(([name, quantity]) => [name, milliOf(quantity)]));
  for (const [name, milli] of amounts)
    if (milli < 0n) throw new Error(`the script returned a negative request for ${name}`);
  return amounts;
}

function replicasOf(count: number, request: Amounts, nodeClaim: JsonObject | undefined): Replicas {
  const requirements: ReplicaRequirements = {
    ...(request.size > 0 && { resourceRequest: formatAmounts(request) }),
    ...(nodeClaim && Object.keys(nodeClaim).length > 0 && { nodeClaim }),
  };
  return Object.keys(requirements).length > 0 ? { count, requirements } : { count };
}

export function toDependencies(value: Value, user: Manifest): Dependency[] {
  return listOf(value, 'a list of dependencies').map((entry) => {
    const [apiVersion, kind, name] = ['apiVersion', 'kind', 'name'].map((field) => stringAt(entry, field));
    const namespace = stringAt(entry, 'namespace') || user.metadata.namespace;
    const selector = objectAt(entry, 'labelSelector');
    if (!apiVersion || !kind || !(name || selector)) {
      throw new Error('each dependency needs an apiVersion, a kind, and a name or a labelSelector');
    }
    const target = name ? { name } : { labelSelector: toSelector(selector) };
    return { apiVersion, kind, ...(namespace && { namespace }), ...target };
  });
}

/** Unknown fields are refused, because a misspelt selector would be read as empty and match every object. */
function toSelector({ matchLabels = {}, matchExpressions, ...unknown }: JsonObject = {}): LabelSelector {
  const isText = (value: unknown): value is string => typeof value === 'string';
  const isRequirement = (value: Json): boolean => {
    const values = valueAt(value, 'values') ?? [];
    const known = OPERATORS.some((operator) => operator === stringAt(value, 'operator'));
    return known && isText(valueAt(value, 'key')) && Array.isArray(values) && values.every(isText);
  };
  const valid =
    Object.keys(unknown).length === 0 &&
    isObject(matchLabels) &&
    Object.values(matchLabels).every(isText) &&
    listOf(matchExpressions, 'a list of matchExpressions').every(isRequirement);
  if (!valid) throw new Error('a labelSelector takes only matchLabels and matchExpressions, with strings as values');
  return { matchLabels, ...(matchExpressions && { matchExpressions }) } as LabelSelector;
}

export function toHealth(value: Value): HealthVerdict {
  if (typeof value !== 'boolean') throw unexpected(value, 'true or false');
  return value ? HEALTHY : unhealthy('RuleNotMet', 'The Lua rule for health returned false.');
}

/** A status that is over the size limit is shrunk in the same way as the status of a kind without a Lua rule. */
export function toStatus(status: Value): JsonObject | undefined {
  if (!isObject(status)) throw unexpected(status, 'a table of status fields');
  if (Object.keys(status).length === 0) return undefined;
  if (Buffer.byteLength(canonicalJson(status)) <= MAX_STATUS_BYTES) return status;
  return reflectStatus({ apiVersion: '', kind: '', metadata: { name: '' }, status });
}

export function toAggregatedStatus(value: Value): JsonObject | undefined {
  if (!isObject(value)) throw unexpected(value, 'the object that it was given');
  return objectAt(value, 'status');
}

/**
 * Checks the object that a script returned for `original`. Removes the placeholder `metadata.generation` that was added
 * for the script.
 */
export function toManifest(value: Value, original: Manifest): Manifest {
  if (!isObject(value)) throw unexpected(value, 'the object that it was given');
  for (const path of [['apiVersion'], ['kind'], ['metadata', 'name'], ['metadata', 'namespace']]) {
    if (valueAt(value, ...path) !== valueAt(original, ...path))
      throw new Error(`the script may not change ${path.join('.')}`);
  }
  const manifest = value as Manifest;
  if (original.metadata.generation === undefined) delete manifest.metadata.generation;
  return manifest;
}

/**
 * Lua cannot tell `{}` from `[]`. This returns a function that picks one of them for an empty table in a script's
 * result, by looking at the script's inputs. It copies the type of the empty input value that the table was made from,
 * or else of an empty input value at the same path. With neither, the field is dropped.
 */
export function emptiesLike(inputs: readonly Json[]): EmptyRule {
  const isEmpty = (value: Value): boolean => typeof value === 'object' && value !== null && !Object.keys(value).length;
  const known = new Map<string, Value>();
  const atPath = (path: readonly string[]): Value => {
    let values: Value[] = [...inputs];
    for (const key of path) {
      values = values.flatMap((value) => (key === '[]' && Array.isArray(value) ? value : [valueAt(value, key)]));
    }
    return values.find(isEmpty);
  };
  return (path, origin) => {
    const key = JSON.stringify(path);
    if (!isEmpty(origin) && !known.has(key)) known.set(key, atPath(path));
    const model = isEmpty(origin) ? origin : known.get(key);
    return model && (Array.isArray(model) ? [] : {});
  };
}

function listOf(value: Value, wanted: string): Json[] {
  if (Array.isArray(value)) return value;
  if (value === undefined || (isObject(value) && Object.keys(value).length === 0)) return [];
  throw unexpected(value, wanted);
}

function unexpected(value: Value, wanted: string): Error {
  const type = typeof value === 'object' ? (Array.isArray(value) ? 'a list' : 'a table') : `a ${typeof value}`;
  const found = value === undefined ? 'nil' : typeof value === 'number' ? value : type;
  return new Error(`the script returned ${found}, not ${wanted}`);
}
