import type { KubeApi } from '../../kube/api.js';
import { NAMESPACES } from '../../kube/builtin-types.js';
import { hasReason } from '../../kube/errors.js';
import { NAMESPACE_MANAGER } from './managers.js';

/**
 * Creates a missing namespace so that an object can be put in it, even if git has no manifest for that Namespace. The
 * namespace gets neither the label `gitmada.io/fleet` nor an entry in the agent's inventory of managed objects, so the
 * agent never deletes it.
 */
export async function createNamespace(kube: KubeApi, name: string, signal?: AbortSignal): Promise<void> {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  try {
    await kube.create({ type: NAMESPACES, name }, manifest, { fieldManager: NAMESPACE_MANAGER }, signal);
  } catch (error) {
    if (!hasReason(error, 'AlreadyExists')) throw error;
  }
}
