import { type ResourceKey, describeResource, identityOf } from '../api/kubernetes/identity.js';

/**
 * An object as messages and logs name it: `Deployment shop/web`. Every message in a report names its object this way,
 * and never the cluster, so that status views can group equal messages across objects and clusters.
 */
export function describeKey(key: ResourceKey): string {
  return describeResource(identityOf(key));
}
