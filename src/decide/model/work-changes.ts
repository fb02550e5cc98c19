import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { ReleasedGroup } from '../../api/ledger/ledger.js';
import { ensure, groupBy } from '../../base/collections.js';

/** One object changing from one Work to another on some clusters. A creation has no `from`, and a deletion no `to`. */
export interface WorkChange {
  readonly clusters: ClusterSet;
  readonly from?: ReleasedGroup;
  readonly to?: ReleasedGroup;
}

export interface WorkDeletion extends WorkChange {
  readonly from: ReleasedGroup;
}

export const sameWork = (a?: ReleasedGroup, b?: ReleasedGroup): boolean =>
  a?.work.id === b?.work.id && a?.replicas === b?.replicas;

/** The changes that turn one list of groups into another. */
export function changesBetween(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): WorkChange[] {
  return pairGroups(before, after).filter(({ from, to }) => !sameWork(from, to));
}

/**
 * Pairs up two lists of groups: one entry for each set of clusters that shares its old and new Work, changed or not.
 */
export function pairGroups(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): WorkChange[] {
  const isAligned = (from: ReleasedGroup, index: number): boolean =>
    from.clusters === after[index]?.clusters && from.name === after[index].name;
  if (before.length === after.length && before.every(isAligned)) {
    return before.map((from, index) => ({ clusters: from.clusters, from, to: after[index] }));
  }
  if (before.length === 0) return after.map((to) => ({ clusters: to.clusters, to }));
  if (after.length === 0) return before.map((from) => ({ clusters: from.clusters, from }));

  const shape = [before, after]
    .map((side) => side.map(({ clusters, name = '' }) => `${clusters.id}/${name}`))
    .join(' ');
  if (recentPairings.size > MAX_RECENT_PAIRINGS) recentPairings.clear();
  return ensure(recentPairings, shape, () => pairIndexes(before, after)).map(({ clusters, from, to }) => ({
    clusters,
    from: before[from],
    to: after[to],
  }));
}

/** Some clusters, and the index of their group in the old list and in the new list. -1 means that they have none. */
interface IndexPair {
  readonly clusters: ClusterSet;
  readonly from: number;
  readonly to: number;
}

/** When a cluster joins, most resources change between the same two cluster sets, so they can share one pairing. */
const recentPairings = new Map<string, IndexPair[]>();
const MAX_RECENT_PAIRINGS = 64;

function pairIndexes(before: readonly ReleasedGroup[], after: readonly ReleasedGroup[]): IndexPair[] {
  const objects = new Map<string, { cluster: string; from: number; to: number }>();
  for (const [side, groups] of [['from', before] as const, ['to', after] as const]) {
    groups.forEach(({ clusters, name }, index) => {
      for (const cluster of clusters.names) {
        const key = name === undefined ? cluster : `${cluster}/${name}`;
        ensure(objects, key, () => ({ cluster, from: -1, to: -1 }))[side] = index;
      }
    });
  }
  return [...groupBy(objects.values(), ({ from, to }) => (from + 1) * (after.length + 1) + to + 1).values()].map(
    (alike) => ({
      clusters: ClusterSet.of(alike.map(({ cluster }) => cluster)),
      from: alike[0]?.from ?? -1,
      to: alike[0]?.to ?? -1,
    }),
  );
}
