import { type JsonObject, objectAt, objectsAt, stringAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { FieldSet } from './merge/field-set.js';

/** The field manager of the agent's writes. */
export const MANAGER = 'gitmada';
/**
 * A second field manager, for values that must stay though the agent does not apply them, such as an autoscaled
 * `spec.replicas` or a claim's `volumeName`. The API server would remove or reset a value that has no owner.
 */
export const HANDOVER_MANAGER = 'gitmada-handover';
/**
 * The field manager with which the agent creates an object's missing namespace. This name in a namespace's
 * managedFields is the only sign that the agent created it.
 */
export const NAMESPACE_MANAGER = 'gitmada-namespaces';

export function managedFields(object: LiveObject): JsonObject[] {
  return objectsAt(object, 'metadata', 'managedFields');
}

export function isOurApply({ manager, operation, subresource }: JsonObject): boolean {
  return manager === MANAGER && operation === 'Apply' && !subresource;
}

/** Also matches the entry that a create or a patch of ours leaves. */
export function isOurWrite({ manager, subresource }: JsonObject): boolean {
  return manager === MANAGER && !subresource;
}

/** The entry that holds kept fields. The count of an autoscaled object is in another, written by an apply. */
export function isHandover({ manager, operation }: JsonObject): boolean {
  return manager === HANDOVER_MANAGER && operation === 'Update';
}

/** The field managers of tools that apply whole manifests. */
const APPLIERS = new Set([
  'before-first-apply',
  'kubectl',
  'kubectl-client-side-apply',
  'kubectl-last-applied',
  'kubectl-create',
  'kubectl-replace',
  'helm',
  'helm-controller',
  'kustomize-controller',
  'argocd-controller',
  'argocd-application-controller',
  'karmada-agent',
  'karmada-controller-manager',
]);

/** Adoption takes over this manager's fields. Controllers, and commands such as `kubectl label`, keep theirs. */
export function isEarlierApplier(entry: JsonObject): boolean {
  return APPLIERS.has(stringAt(entry, 'manager') ?? '') && !entry.subresource;
}

/** Each kubectl command writes under a name such as `kubectl-edit`, or else under that of its executable. */
export function isPerson(entry: JsonObject): boolean {
  return /^kubectl\b/.test(stringAt(entry, 'manager') ?? '') && !entry.subresource;
}

export function fieldsOf(entry: JsonObject): FieldSet {
  return FieldSet.parse(objectAt(entry, 'fieldsV1'));
}
