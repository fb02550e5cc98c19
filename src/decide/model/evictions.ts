import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { PurgeMode } from '../../api/source/failover.js';

/** The gate name of all waits about evictions. */
export const EVICTION_GATE = 'Eviction';

/** The clusters that a resource was evicted from and that may still have a copy, optionally for one purge mode only. */
export function evictedFrom({ evictions = [] }: Pick<Binding, 'evictions'>, mode?: PurgeMode): ClusterSet {
  return clustersOf(evictions.filter(({ purgeMode, purged }) => !purged && (mode ?? purgeMode) === purgeMode));
}

/** The clusters that a resource has a reason to leave, but has not been evicted from yet. */
export function awaitingEviction({ waits }: Pick<Binding, 'waits'>): ClusterSet {
  return clustersOf(waits.filter(({ gate }) => gate === EVICTION_GATE));
}

/** Only something that runs can be unhealthy, so such a resource is a workload even if its kind has no replica count. */
export function wasEvictedAsUnhealthy({ evictions = [] }: Pick<Binding, 'evictions'>): boolean {
  return evictions.some(({ reason }) => reason === 'ApplicationFailure');
}
