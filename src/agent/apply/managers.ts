import { type JsonObject, objectsAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';

/** The field manager of all that we apply. */
export const MANAGER = 'gitmada';
/** Keeps a replica count alive from when we stop applying it until an autoscaler first writes it. */
export const HANDOVER_MANAGER = 'gitmada-handover';
/** Creates missing namespaces. Its name on one is the only trace of that. */
export const NAMESPACE_MANAGER = 'gitmada-namespaces';

export function managedFields(object: LiveObject): JsonObject[] {
  return objectsAt(object, 'metadata', 'managedFields');
}

export function isOurApply({ manager, operation, subresource }: JsonObject): boolean {
  return manager === MANAGER && operation === 'Apply' && !subresource;
}
