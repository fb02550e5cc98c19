import type { ResourceKey, ResourceRef } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger, Wait } from '../../api/ledger/ledger.js';
import { canonicalJson, compareText } from '../../base/json.js';

/** One resource's binding in two ledgers. If a ledger does not have the resource, an empty binding stands in. */
export interface BindingPair {
  readonly key: ResourceKey;
  readonly resource: ResourceRef;
  readonly before: Binding;
  readonly after: Binding;
}

const outcomeOf = ({ target, released, waits, schedule, run, removed, recreateGrants }: Binding): string =>
  canonicalJson([target, released, waits, schedule?.message, run, removed, recreateGrants]);

/** The resources whose placement, waits or Job run differ between two ledgers, sorted by key. */
export function differingPairs(before: Ledger, after: Ledger): BindingPair[] {
  return [...new Map([...before.bindings, ...after.bindings])]
    .filter(([key]) => before.bindings.get(key) !== after.bindings.get(key))
    .sort(([a], [b]) => compareText(a, b))
    .map(([key, { resource }]) => {
      const absent = { resource, removed: true, target: [], released: [], waits: [] };
      return { key, resource, before: before.bindings.get(key) ?? absent, after: after.bindings.get(key) ?? absent };
    })
    .filter(({ before, after }) => outcomeOf(before) !== outcomeOf(after));
}

/** The clusters on which a binding has a wait with the same gate and reason. */
export function clustersWithSameWait(binding: Binding | undefined, { gate, reason }: Wait): ClusterSet {
  return clustersOf(binding?.waits.filter((wait) => wait.gate === gate && wait.reason === reason) ?? []);
}

/**
 * The waits of `after` that `before` does not have, each cut down to the clusters on which it is new. A wait that lists
 * no clusters concerns the whole resource, and is new if `before` has no wait with the same gate and reason.
 */
export function newWaits({ before, after }: Pick<BindingPair, 'before' | 'after'>): Wait[] {
  return after.waits.flatMap((wait) => {
    const clusters = wait.clusters.minus(clustersWithSameWait(before, wait));
    const known = before.waits.some(({ gate, reason }) => gate === wait.gate && reason === wait.reason);
    return clusters.size > 0 || !known ? [{ ...wait, clusters }] : [];
  });
}
