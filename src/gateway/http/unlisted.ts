import { GATEWAY_REPO, agentKeysOf, stateRepoOf } from '../../api/protocol/cluster-access.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import type { SignIn } from '../protocol/sign-in.js';

export type Unlisted = 'UnknownCluster' | 'OtherRepository' | 'NoKeys' | 'OtherKey' | 'NotLanded';

/** Strangers cause these lookups, so none may take longer in a larger fleet. */
const byName = new WeakMap<Source, ReadonlyMap<string, Cluster>>();

/** Why the gateway does not take a key, which only the hub's log may say. Undefined while the hub has no source yet. */
export function whyUnlisted(source: Source | undefined, { cluster: name, publicKey }: SignIn): Unlisted | undefined {
  if (!source) return undefined;
  const cluster = ensure(byName, source, () => new Map(source.clusters.map((each) => [each.name, each]))).get(name);
  if (!cluster) return 'UnknownCluster';
  if (stateRepoOf(cluster, source.fleet) !== GATEWAY_REPO) return 'OtherRepository';
  const keys = agentKeysOf(cluster);
  if (!keys) return 'NoKeys';
  return keys.includes(publicKey) ? 'NotLanded' : 'OtherKey';
}
