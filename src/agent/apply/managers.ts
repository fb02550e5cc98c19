import { type JsonObject, objectsAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';

/** The field manager of the agent's writes. */
export const MANAGER = 'gitmada';
/**
 * A second field manager, which owns `spec.replicas` from when the agent stops applying that field until an autoscaler
 * first writes it. The API server would reset a count that has no owner to 1.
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
