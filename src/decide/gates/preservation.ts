import { isSkippedHook } from '../../api/kubernetes/foreign-hooks.js';
import { keyOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { type ReleasedGroup, objectKeyOf } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges, WorkDeletion } from '../model/pending-changes.js';

const MESSAGE = 'Waiting for the agent to confirm that it knows what to keep';

/**
 * An agent learns how to remove an object from the last Work that it saw, and an offline agent skips commits. So a Work
 * that asks for its object, or that object's dependents, to be kept stays until the cluster's report names it.
 * `kept` are the clusters on which the object is to stay whatever its policy says.
 */
export function holdUntilPreserved(passage: PendingChanges, context: ReleaseContext, kept = ClusterSet.EMPTY): void {
  const byPolicy = passage.proposal.binding.claim?.spec.preserveResourcesOnDeletion === true;
  for (const deletion of passage.deletions) {
    const { work } = deletion.from.work;
    const preserved = byPolicy || work.preserveOnDeletion ? deletion.clusters : deletion.clusters.intersect(kept);
    const rest =
      preserved.size > 0
        ? holdUntilReported(passage, deletion, preserved, lastWork(passage, work, context), context)
        : deletion;
    if (work.manifest.metadata.annotations?.[ANNOTATIONS.cascade] === 'Orphan')
      holdUntilReported(passage, rest, rest.clusters.minus(preserved), work, context);
  }
}

function lastWork({ proposal }: PendingChanges, work: Work, { skippedHooks }: ReleaseContext): Work {
  const isSkipped = skippedHooks?.has(keyOf(proposal.binding.resource)) || isSkippedHook(work.manifest);
  // A hook that is running is left to finish. A cluster that has been away must not start it now.
  if (isSkipped && work.share?.phase === 'Open' && !work.share.withdraw)
    return { ...work, preserveOnDeletion: true, share: { ...work.share, withdraw: 'IfUnstarted' } };
  return work.preserveOnDeletion ? work : { ...work, preserveOnDeletion: true };
}

/** Sends `work` in place of the deletion to those of `among` whose report does not name it yet. */
export function holdUntilReported(
  passage: PendingChanges,
  deletion: WorkDeletion,
  among: ClusterSet,
  work: Work,
  { reports, encode }: ReleaseContext,
  wait = { reason: 'AwaitingReport', message: MESSAGE },
): WorkDeletion {
  const last: ReleasedGroup =
    work === deletion.from.work.work ? deletion.from : { ...deletion.from, work: encode(work) };
  const key = objectKeyOf(passage.proposal.binding, last);
  const clusters = among.filter((name) => reports.get(name)?.works.get(key)?.work !== last.work.id);
  return passage.hold(deletion, { clusters, gate: 'Preservation', ...wait }, last);
}
