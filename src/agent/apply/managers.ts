import { type JsonObject, objectsAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';

/** The field manager of the agent's writes. */
export const MANAGER = 'gitmada';
/**
 * Owns `spec.replicas` from when we stop applying it until an autoscaler first writes it, so that the count is not
 * reset.
 */
export const HANDOVER_MANAGER = 'gitmada-handover';
/** Creates missing namespaces. This name in a namespace's managedFields is the only sign that the agent created it. */
export const NAMESPACE_MANAGER = 'gitmada-namespaces';

export function managedFields(object: LiveObject): JsonObject[] {
  return objectsAt(object, 'metadata', 'managedFields');
}

export function isOurApply({ manager, operation, subresource }: JsonObject): boolean {
  return manager === MANAGER && operation === 'Apply' && !subresource;
}
