import { type Manifest, type ResourceRef, describeResource, groupKindOf } from '../../api/kubernetes/identity.js';
import { confirmMarkOf, describeMark } from '../../api/kubernetes/keep-marks.js';
import { DATA_KINDS } from '../../api/kubernetes/recreation.js';
import { LABELS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { stringAt } from '../../base/json.js';
import type { PassContext } from '../model/context.js';
import { defineGate } from '../model/gate.js';
import { workManifest } from '../model/manifests.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import type { WorkDeletion } from '../model/work-changes.js';
import { clustersOverBudget, replacedGeneratedObjects } from './deletion-budget.js';

export const deletionApprovalGate = defineGate({
  name: 'HeldDeletion',
  summary: 'Holds dangerous deletions until a DeletionApproval covers them. The rest of the commit goes ahead.',
  reasons: {
    ClusterLeft: 'The Cluster was removed from the source.',
    HoldsData: 'Deleting the object would also delete data or other objects, as with a Namespace, a CRD or a volume.',
    Protected: 'The object has a label or annotation that asks for a confirmation before it is deleted.',
    LastCopy: 'The resource is still in the source, and would be left in no cluster.',
    OverBudget: "The decision deletes more of the cluster's resources than the deletion budget allows.",
    WouldRunTwice: 'The old copy is marked to be kept, but must not run beside the copy that replaces it.',
  },
  check(resources, context) {
    // mutant: hold-deletions
    holdDangerousDeletions(resources, context);
  },
});

type Reason = keyof typeof deletionApprovalGate.reasons;

/** Each of these completes the sentence in `needsApprovalMessage`. */
const BECAUSE: Record<Reason, string> = {
  ClusterLeft: 'the cluster has left the source',
  HoldsData: 'that would take data or other objects with it',
  Protected: `it is labelled ${LABELS.deletionProtected}`,
  LastCopy: 'it is still in the source, and would be left in no cluster',
  OverBudget: "this is one of more deletions than the cluster's budget allows",
  WouldRunTwice: 'it is marked to be kept, and would then run beside the copy that replaces it',
};

export function needsApprovalMessage(resource: ResourceRef, because: string): string {
  return `Deleting ${describeResource(resource)} needs approval, because ${because}. If that is intended, run "gitmada approve" and commit the result`;
}

/** A wait for an approval, on those of `clusters` that do not have one yet. */
export function approvalWait(
  { binding, granted }: PendingChanges,
  reason: Reason,
  clusters: ClusterSet,
  because = BECAUSE[reason],
): DeclaredWait {
  return deletionApprovalGate.wait(reason, clusters.minus(granted), needsApprovalMessage(binding.resource, because));
}

export function isLastCopy({ binding, wanted, rules }: PendingChanges): boolean {
  return !binding.removed && wanted.length === 0 && !rules.mayBeUnplaced;
}

function holdDangerousDeletions(all: readonly PendingChanges[], context: PassContext): void {
  const resources = all.filter(({ rules }) => !rules.isDisposable);
  const deleting = resources.filter((pending) => pending.objectDeletions.length > 0);
  if (deleting.length === 0) return;
  const replacedOn = replacedGeneratedObjects(resources);
  const exempt = (pending: PendingChanges): ClusterSet =>
    ClusterSet.union([replacedOn(pending.binding.resource), pending.exemptFromBudget]);
  const counted = deleting.map((pending) => newDeletions(pending, context).minus(exempt(pending)));
  const overBudget = clustersOverBudget(counted, resources, context.source.fleet.deletionBudget);

  for (const pending of deleting) {
    for (let deletion of pending.objectDeletions) {
      const budget = approvalWait(pending, 'OverBudget', overBudget.minus(exempt(pending)));
      for (const wait of [...objections(pending, deletion, context), budget]) deletion = pending.hold(deletion, wait);
    }
  }
}

/** The reasons to hold one deletion that do not depend on what else the decision deletes. */
function objections(
  pending: PendingChanges,
  { clusters, from }: WorkDeletion,
  { leaving }: PassContext,
): DeclaredWait[] {
  const manifest = workManifest(from);
  const where = (condition: boolean): ClusterSet => (condition ? clusters : ClusterSet.EMPTY);
  const confirm = confirmMarkOf(manifest);
  return [
    approvalWait(pending, 'ClusterLeft', leaving),
    approvalWait(pending, 'HoldsData', where(holdsData(manifest))),
    approvalWait(pending, 'Protected', where(manifest.metadata.labels?.[LABELS.deletionProtected] === 'Always')),
    ...(confirm ? [approvalWait(pending, 'Protected', clusters, `it is marked ${describeMark(confirm)}`)] : []),
    approvalWait(pending, 'LastCopy', where(isLastCopy(pending))),
  ];
}

/**
 * The clusters on which a deletion is new. That leaves out approved deletions, and those that were and still are held.
 */
function newDeletions(pending: PendingChanges, context: PassContext): ClusterSet {
  const heldBefore = clustersOf((pending.previous?.waits ?? []).filter((wait) => deletionApprovalGate.matches(wait)));
  const heldNow = clustersOf(pending.deletions.flatMap((deletion) => objections(pending, deletion, context)));
  return clustersOf(pending.objectDeletions).minus(ClusterSet.union([heldBefore.intersect(heldNow), pending.granted]));
}

function holdsData(manifest: Manifest): boolean {
  const kind = groupKindOf(manifest);
  if (kind !== 'StatefulSet.apps') return DATA_KINDS.has(kind);
  return stringAt(manifest, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete';
}
