import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { withoutMarks } from '../../api/kubernetes/keep-marks.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { objectKeyOf } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import { encodeWork } from '../../state/work-file.js';
import type { PassContext } from '../model/context.js';
import type { DesiredBinding } from '../model/desired-binding.js';
import { evictedFrom, wasEvictedAsUnhealthy } from '../model/evictions.js';
import { defineGate } from '../model/gate.js';
import type { PendingChanges } from '../model/pending-changes.js';
import type { DeclaredWait } from '../model/waits.js';
import type { WorkDeletion } from '../model/work-changes.js';
import { approvalWait, deletionApprovalGate, isLastCopy } from './deletion-approval.js';
import { containersOfKeptObjects, keptByMark } from './kept-objects.js';

/**
 * When a Work disappears, the agent deletes or orphans its object according to the last version of the Work that it
 * saw, and an offline agent skips commits. So the Work is removed only after the cluster has reported the right
 * version.
 */
export const preservationGate = defineGate({
  name: 'Preservation',
  summary: 'Makes sure that an object which a policy or an annotation says to keep is orphaned, and not deleted.',
  reasons: {
    AwaitingReport: 'The Work stays until the agent has reported the version that says what to keep.',
    AwaitingUnmark: 'The deletion is approved, and the Work stays until the agent has removed the keep annotation.',
  },
  // Run before the approval gate: once this gate has set `preserveOnDeletion` on a Work, removing the Work deletes no
  // object, and so needs no approval.
  before: [deletionApprovalGate],
  check(resources, context) {
    const containers = containersOfKeptObjects(resources, context.source);
    for (const pending of resources) {
      if (pending.changes.length === 0 || !pending.rules.canBePreserved || pending.deletions.length === 0) continue;
      const marked = ClusterSet.union([
        keptByMark(pending, context.source),
        containers.get(pending) ?? ClusterSet.EMPTY,
      ]);
      if (!pending.binding.claim?.spec.preserveResourcesOnDeletion) holdUnintendedOrphans(pending, marked, context);
      const keepable = holdCopiesThatMustGo(pending, marked, context);
      if (!pending.rules.runsOnHub) holdUntilPreserved(pending, keepable, context);
    }
  },
});

/**
 * On the `marked` clusters a keep annotation turns the deletion into orphaning, and an orphan has to be adopted again
 * by hand. So an approval is still needed if the cause may be a mistake: the Cluster has left the source, or a policy
 * no longer places the object anywhere.
 */
function holdUnintendedOrphans(pending: PendingChanges, marked: ClusterSet, { leaving }: PassContext): void {
  for (const deletion of marked.size > 0 ? pending.deletions : []) {
    const rest = pending.hold(deletion, approvalWait(pending, 'ClusterLeft', marked.intersect(leaving)));
    if (isLastCopy(pending)) pending.hold(rest, approvalWait(pending, 'LastCopy', marked));
  }
}

/**
 * Handles a copy that has a keep annotation (a mark), but must not run beside its replacement in another cluster.
 * Orphaning would run it twice and deleting would defy the annotation, so it waits for an approval. After the approval
 * the annotation is taken off the Work, because the agent would otherwise still keep the object. Returns the clusters
 * of `marked` that have no such conflict.
 */
function holdCopiesThatMustGo(pending: PendingChanges, marked: ClusterSet, context: PassContext): ClusterSet {
  const unmarking = (pending.previous?.waits ?? []).filter((wait) => preservationGate.matches(wait, 'AwaitingUnmark'));
  const clusters = ClusterSet.union([marked, clustersOf(unmarking)]).intersect(copiesThatMustGo(pending));
  for (const deletion of clusters.size > 0 ? pending.deletions : []) {
    const rest = pending.hold(deletion, approvalWait(pending, 'WouldRunTwice', clusters));
    const { work } = deletion.from.work;
    const unmarked = { ...work, manifest: withoutMarks(work.manifest), preserveOnDeletion: false };
    const message = `Deletion of the old copy of ${pending.subject} is approved, and is waiting for the agent to remove its keep annotation`;
    holdUntilReported(pending, rest, unmarked, preservationGate.wait('AwaitingUnmark', clusters, message), context);
  }
  return marked.minus(clusters);
}

/** The clusters whose copy must be gone before another cluster, or the hub, starts to run the resource. */
function copiesThatMustGo({ binding, wanted, before, rules }: DesiredBinding): ClusterSet {
  if (binding.removed || rules.moves === 'Handover') return ClusterSet.EMPTY;
  const current = clustersOf(before);
  if (rules.runsOnHub) return current;
  if (binding.claim?.spec.preserveResourcesOnDeletion) return ClusterSet.EMPTY;
  if (rules.moves === 'BreakBeforeMake') return clustersOf(wanted).minus(current).size > 0 ? current : ClusterSet.EMPTY;
  const isWorkload = binding.schedule?.replicas !== undefined || wasEvictedAsUnhealthy(binding);
  return isWorkload ? evictedFrom(binding, 'Directly') : ClusterSet.EMPTY;
}

/**
 * Delays the removal of a Work until the agent has reported a version of it that says to orphan the object or its
 * dependents. `marked` are the clusters on which the object is to be kept even if its policy does not ask for that.
 */
function holdUntilPreserved(pending: PendingChanges, marked: ClusterSet, context: PassContext): void {
  const byPolicy = pending.binding.claim?.spec.preserveResourcesOnDeletion === true;
  const message = `Removal of ${pending.subject} is waiting for the agent to confirm the instruction to leave the object or its dependents in the cluster`;
  const waitOn = (clusters: ClusterSet): DeclaredWait => preservationGate.wait('AwaitingReport', clusters, message);
  for (const deletion of pending.deletions) {
    const { work } = deletion.from.work;
    const preserved = byPolicy || work.preserveOnDeletion ? deletion.clusters : deletion.clusters.intersect(marked);
    const rest =
      preserved.size > 0
        ? holdUntilReported(pending, deletion, asPreserved(pending, work, context), waitOn(preserved), context)
        : deletion;
    // With the `cascade: Orphan` annotation the object is deleted but its dependents, such as pods, stay. The agent
    // must have seen that annotation before the Work goes.
    if (work.manifest.metadata.annotations?.[ANNOTATIONS.cascade] === 'Orphan')
      holdUntilReported(pending, rest, work, waitOn(rest.clusters.minus(preserved)), context);
  }
}

function asPreserved({ key, rules }: PendingChanges, last: Work, { source }: PassContext): Work {
  const isSkipped = source.skippedHooks?.has(key) || isSkippedHook(last.manifest);
  const work = isSkipped ? rules.asSkippedHook(last) : last;
  return work.preserveOnDeletion ? work : { ...work, preserveOnDeletion: true };
}

/**
 * Holds the deletion on each cluster in `wait.clusters` whose agent has not yet reported `work`, and sends `work` there
 * instead. Returns the deletion for the remaining clusters.
 */
function holdUntilReported(
  pending: PendingChanges,
  deletion: WorkDeletion,
  work: Work,
  wait: DeclaredWait,
  { reports }: PassContext,
): WorkDeletion {
  const last = work === deletion.from.work.work ? deletion.from : { ...deletion.from, work: encodeWork(work) };
  const key = objectKeyOf(pending.binding, last);
  const clusters = wait.clusters.filter((name) => reports.get(name)?.works.get(key)?.work !== last.work.id);
  return pending.hold(deletion, { ...wait, clusters }, last);
}
