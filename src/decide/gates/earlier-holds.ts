import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Wait } from '../../api/ledger/ledger.js';
import { defineGate } from '../model/gate.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import { approvalWait, deletionApprovalGate, needsApprovalMessage } from './deletion-approval.js';
import { renderFailureGate } from './render-failure.js';
import { suspensionGate } from './suspension.js';

/**
 * Carries two kinds of held deletion over from the last binding: `OverBudget` (too many deletions at once) and
 * `Recovered` (first seen after a ledger recovery). Both describe the decision in which the deletion first came up, so
 * a later decision cannot work them out again. This gate runs first: if another gate held the deletion for a while, the
 * binding would lose the wait and the deletion would later go ahead unapproved.
 */
export const earlierHoldsGate = defineGate({
  name: deletionApprovalGate.name,
  summary: 'Keeps holding a deletion that was over the budget, or that follows a recovery, until it is approved.',
  reasons: {
    Recovered: 'The ledger was recovered, so the hub cannot tell whether the deletion was intended.',
  },
  before: [suspensionGate, renderFailureGate, deletionApprovalGate],
  check(resources) {
    for (const pending of resources) {
      // mutant: keep-holding
      keepHolding(pending);
    }
  },
});

/** The wait that a recovered binding starts with. */
export function recoveredWait(resource: ResourceRef, clusters: ClusterSet): DeclaredWait {
  const why = 'the ledger was recovered, and the hub cannot tell whether the deletion was intended';
  return earlierHoldsGate.wait('Recovered', clusters, needsApprovalMessage(resource, why));
}

function keepHolding(pending: PendingChanges): void {
  if (pending.changes.length === 0 || pending.rules.isDisposable) return;
  const waits = (pending.previous?.waits ?? []).flatMap((wait) => renewedWait(pending, wait) ?? []);
  for (let deletion of pending.objectDeletions) {
    for (const wait of waits) deletion = pending.hold(deletion, wait);
  }
}

/**
 * Renews a wait from the last ledger if its reason is `OverBudget` or `Recovered`, and otherwise returns undefined. The
 * message is written afresh, because messages stored by release 0.1.0 do not name the resource.
 */
function renewedWait(pending: PendingChanges, stored: Wait): DeclaredWait | undefined {
  if (deletionApprovalGate.matches(stored, 'OverBudget')) return approvalWait(pending, 'OverBudget', stored.clusters);
  if (!earlierHoldsGate.matches(stored, 'Recovered')) return undefined;
  return recoveredWait(pending.binding.resource, stored.clusters.minus(pending.granted));
}
