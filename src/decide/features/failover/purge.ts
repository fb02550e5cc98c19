import { keyOf } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { Report } from '../../../api/protocol/report.js';
import type { Eviction, PurgeMode } from '../../../api/source/failover.js';
import type { PendingChanges } from '../../model/pending-changes.js';

/** The clusters that it was evicted from, and that may still have a copy. */
export function evictedBy({ evictions = [] }: Pick<Binding, 'evictions'>, mode?: PurgeMode): ClusterSet {
  return clustersOf(evictions.filter(({ purgeMode, purged }) => !purged && (mode ?? purgeMode) === purgeMode));
}

/** Whether each agent has accepted the eviction and has nothing left of the resource. A cluster that is no member any more is not waited for. */
export function isPurged(
  eviction: Eviction,
  binding: Binding,
  isMember: (cluster: string) => boolean,
  reports: ReadonlyMap<string, Report>,
): boolean {
  const key = keyOf(binding.resource);
  const released = clustersOf(binding.released);
  return eviction.clusters.names.filter(isMember).every((cluster) => {
    const report = reports.get(cluster);
    if (released.has(cluster) || !report?.accepted || report.accepted.sequence < eviction.sequence) return false;
    return !report.works.get(key) && !report.deletions.some((deletion) => deletion.key === key);
  });
}

/** `Never` keeps the old copy for a post-mortem. `Directly` is for what must not run twice: no cluster gains any until the old copy is gone. */
export function holdForPurge(passage: PendingChanges): void {
  const { binding } = passage.proposal;
  if (!binding.evictions || binding.run !== undefined) return;
  const kept = evictedBy(binding, 'Never');
  const going = evictedBy(binding, 'Directly');
  for (const change of passage.changes) {
    const { clusters, from, to } = change;
    if (!to) {
      const message =
        'It was evicted from here and is kept, as purgeMode: Never asks. An edit of it or its policy, or a rebalance, ends that';
      // mutant: keep-evicted-copy
      passage.hold(change, { clusters: kept, gate: 'Eviction', reason: 'Kept', message });
    } else if (/* mutant: purge-first */ going.size > 0 && (!from || (to.replicas ?? 0) > (from.replicas ?? 0))) {
      const message = `It starts here once ${going.toString()} has confirmed that the old copy is gone. For a cluster that never will, run "gitmada unjoin --forget"`;
      passage.hold(change, { clusters, gate: 'Eviction', reason: 'AwaitingPurge', message });
    }
  }
}
