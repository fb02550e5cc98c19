import type { Group } from '../../api/ledger/ledger.js';
import { groupClusters } from '../group-clusters.js';
import type { BindingPair } from './comparison.js';
import type { PlannedMove, ReplicasOnCluster } from './types.js';

function replicasByCluster(groups: readonly Group[]): Map<string, ReplicasOnCluster> {
  const held = new Map<string, ReplicasOnCluster>();
  for (const { clusters, replicas } of groups) {
    // A Job may have several shares in one cluster.
    for (const name of clusters.names) held.set(name, replicas === undefined || replicas + Number(held.get(name) ?? 0));
  }
  return held;
}

/**
 * The placement changes of one resource: from the replicas released now to the new target. A cluster is listed only if
 * the change alters its released or target replicas.
 */
export function movesOf({ before, after }: BindingPair): PlannedMove[] {
  const [releasedBefore, targetBefore] = [replicasByCluster(before.released), replicasByCluster(before.target)];
  const [released, target] = [replicasByCluster(after.released), replicasByCluster(after.target)];
  const moved = [...new Set([...releasedBefore.keys(), ...target.keys()])]
    .filter((name) => releasedBefore.get(name) !== target.get(name))
    .filter((name) => releasedBefore.get(name) !== released.get(name) || targetBefore.get(name) !== target.get(name));
  return groupClusters(moved.sort(), (name) => ({
    from: releasedBefore.get(name) ?? null,
    to: target.get(name) ?? null,
    ...(released.get(name) !== target.get(name) && { held: true }),
  }));
}
