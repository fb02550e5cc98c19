import { keyOf } from '../../api/kubernetes/identity.js';
import { withoutMarks } from '../../api/kubernetes/keep-marks.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { isFiredByHub } from '../features/cronjobs/routine.js';
import { isCronJob } from '../features/cronjobs/spec.js';
import { evictedBy } from '../features/failover/purge.js';
import type { ReleaseContext } from '../model/context.js';
import type { PendingChanges } from '../model/pending-changes.js';
import { heldDeletion } from './held-deletions.js';
import { holdUntilReported } from './preservation.js';

const AWAITING_UNMARK = {
  reason: 'AwaitingUnmark',
  message: 'Waiting for the agent to take off the mark that keeps the old copy',
};

/** The clusters whose copy must be gone before another starts: a CronJob's that moves, and a workload's under `Directly`. */
function mustVacate(
  { proposal: { binding, wanted }, before }: PendingChanges,
  { templates }: ReleaseContext,
): ClusterSet {
  if (binding.removed || binding.run !== undefined) return ClusterSet.EMPTY;
  const held = clustersOf(before);
  if (isFiredByHub(keyOf(binding.resource), templates)) return held;
  if (binding.claim?.spec.preserveResourcesOnDeletion) return ClusterSet.EMPTY;
  if (isCronJob(binding.resource)) return clustersOf(wanted).minus(held).size > 0 ? held : ClusterSet.EMPTY;
  const isWorkload =
    binding.schedule?.replicas !== undefined ||
    binding.evictions?.some(({ reason }) => reason === 'ApplicationFailure');
  return isWorkload ? evictedBy(binding, 'Directly') : ClusterSet.EMPTY;
}

/**
 * A copy that is marked to be kept, and that must not run beside its successor, can be neither orphaned nor deleted
 * without a person's word. Once that is given the mark is taken off, or the agent would honour it. Gives the clusters
 * of `marked` on which the object can simply be kept.
 */
export function holdKeptSingleCopies(passage: PendingChanges, context: ReleaseContext, marked: ClusterSet): ClusterSet {
  const unmarking = (passage.proposal.previous?.waits ?? []).filter(({ reason }) => reason === AWAITING_UNMARK.reason);
  const clusters = ClusterSet.union([marked, clustersOf(unmarking)]).intersect(mustVacate(passage, context));
  for (const deletion of clusters.size > 0 ? passage.deletions : []) {
    const rest = passage.hold(deletion, heldDeletion('WouldRunTwice', clusters.minus(passage.granted)));
    const { work } = deletion.from.work;
    const unmarked = { ...work, manifest: withoutMarks(work.manifest), preserveOnDeletion: false };
    holdUntilReported(passage, rest, clusters, unmarked, context, AWAITING_UNMARK);
  }
  return marked.minus(clusters);
}
