import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import { canonicalJson, objectAt, valueAt } from '../base/json.js';
import type { Replicas } from './interpreter.js';
import { podTemplateRequirements } from './requirements.js';

/** The API server's default for an absent `replicas` or `parallelism`. */
const DEFAULT_COUNT = 1;
const MAX_INT32 = 2 ** 31 - 1;

/**
 * For each kind, the field of `spec` that holds the replica count. `cap` names a field that limits the count: a Job
 * never runs more pods at once than its `completions`.
 */
const COUNT_FIELDS = new Map<string, { readonly count: string; readonly cap?: string }>([
  ['Deployment.apps', { count: 'replicas' }],
  ['StatefulSet.apps', { count: 'replicas' }],
  ['ReplicaSet.apps', { count: 'replicas' }],
  ['Job.batch', { count: 'parallelism', cap: 'completions' }],
]);

export function replicas(template: Manifest): Replicas | undefined {
  const groupKind = groupKindOf(template);
  if (groupKind === 'Pod') return replicasOf(1, template, '');
  const fields = COUNT_FIELDS.get(groupKind);
  if (!fields) return undefined;
  const count = countAt(template, fields.count) ?? DEFAULT_COUNT;
  const cap = fields.cap === undefined ? undefined : countAt(template, fields.cap);
  return replicasOf(Math.min(count, cap ?? count), valueAt(template, 'spec', 'template'), 'spec.template');
}

export function reviseReplicas(template: Manifest, count: number): Manifest {
  const field = COUNT_FIELDS.get(groupKindOf(template))?.count;
  if (field === undefined || (countAt(template, field) ?? DEFAULT_COUNT) === count) return template;
  return { ...template, spec: { ...objectAt(template, 'spec'), [field]: count } };
}

function replicasOf(count: number, podTemplate: unknown, field: string): Replicas {
  const requirements = podTemplateRequirements(podTemplate, field);
  return requirements ? { count, requirements } : { count };
}

function countAt(template: Manifest, field: string): number | undefined {
  const value = valueAt(template, 'spec', field);
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= MAX_INT32) return value;
  const found = canonicalJson(value).slice(0, 40);
  throw new Error(`spec.${field} is ${found}. Write a whole number from 0 to ${MAX_INT32}, without quotes.`);
}
