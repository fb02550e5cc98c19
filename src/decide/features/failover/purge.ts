import { deletionApprovalGate } from '../../gates/deletion-approval.js';
import { EVICTION_GATE, evictedFrom } from '../../model/evictions.js';
import { defineGate } from '../../model/gate.js';
import type { PendingChanges } from '../../model/pending-changes.js';
import { clustersLeftByEviction } from './followers.js';

export const purgeGate = defineGate({
  name: EVICTION_GATE,
  summary: "Applies the policy's purgeMode to a resource that has been evicted from a cluster.",
  reasons: {
    Kept: 'purgeMode: Never keeps the old copy, so that it can be inspected.',
    AwaitingPurge: 'purgeMode: Directly lets no cluster gain replicas until the old copy is confirmed to be gone.',
  },
  // This gate tells the deletion budget which deletions follow from an eviction.
  before: [deletionApprovalGate],
  check(resources, { source }) {
    const evicted = resources.filter(({ binding }) => binding.evictions);
    if (evicted.length === 0) return;
    // Jobs (bindings with a `run`) ignore purgeMode. They move by handing over their remaining completions.
    for (const pending of evicted) if (pending.binding.run === undefined) holdForPurgeMode(pending);
    // The deletion budget guards against accidental deletions. An eviction was asked for by a policy or a drain, so
    // deleting the evicted resource, and the objects that move with it, does not count against the budget.
    const leftByEviction = clustersLeftByEviction(evicted, source);
    for (const pending of resources)
      if (pending.deletions.length > 0) pending.exemptFromBudget = leftByEviction(pending);
  },
});

function holdForPurgeMode(pending: PendingChanges): void {
  const kept = evictedFrom(pending.binding, 'Never');
  const purging = evictedFrom(pending.binding, 'Directly');
  for (const change of pending.changes) {
    const { clusters, from, to } = change;
    if (!to) {
      const message = `${pending.subject} was evicted from here and is kept, as purgeMode: Never asks. To remove this copy, edit the resource or its policy, or add a WorkloadRebalancer for it`;
      // mutant: keep-evicted-copy
      pending.hold(change, purgeGate.wait('Kept', kept, message));
    } else if (/* mutant: purge-first */ purging.size > 0 && (!from || (to.replicas ?? 0) > (from.replicas ?? 0))) {
      const message = `${pending.subject} starts here once ${purging.toString()} has confirmed that the old copy is gone. If the old cluster is gone for good, run "gitmada unjoin NAME --forget"`;
      pending.hold(change, purgeGate.wait('AwaitingPurge', clusters, message));
    }
  }
}
