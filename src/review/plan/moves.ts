import type { Group } from '../../api/ledger/ledger.js';
import { groupClusters } from '../group-clusters.js';
import type { BindingPair } from './comparison.js';
import type { ReplicasOnCluster, ReplicaMove } from './types.js';

function holdings(groups: readonly Group[]): Map<string, ReplicasOnCluster> {
  const held = new Map<string, ReplicasOnCluster>();
  for (const { clusters, replicas } of groups) {
    // A Job may have several shares in one cluster.
    for (const name of clusters.names) held.set(name, replicas === undefined || replicas + Number(held.get(name) ?? 0));
  }
  return held;
}

/** From what is out to what is wanted, on each cluster where either differs between the two ledgers. */
export function movesOf({ before, after }: BindingPair): ReplicaMove[] {
  const [wasOut, wasWanted] = [holdings(before.released), holdings(before.target)];
  const [out, wanted] = [holdings(after.released), holdings(after.target)];
  const moved = [...new Set([...wasOut.keys(), ...wanted.keys()])]
    .filter((name) => wasOut.get(name) !== wanted.get(name))
    .filter((name) => wasOut.get(name) !== out.get(name) || wasWanted.get(name) !== wanted.get(name));
  return groupClusters(moved.sort(), (name) => ({
    from: wasOut.get(name) ?? null,
    to: wanted.get(name) ?? null,
    ...(out.get(name) !== wanted.get(name) && { held: true }),
  }));
}
