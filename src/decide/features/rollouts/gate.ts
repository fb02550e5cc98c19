import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { ReleasedGroup, Wait } from '../../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../../api/source/rollout.js';
import type { ReleaseContext } from '../../model/context.js';
import type { PendingChanges, WorkChange } from '../../model/pending-changes.js';
import { rescaleGroup } from '../../render/rescale.js';
import { sameRevision } from './cluster-status.js';

/** The last completed revision of a rollout's resources. */
export interface StableRevision {
  /** The Works that it gives some clusters, with today's replica counts. None for a resource that it lacks. */
  works(passage: PendingChanges, wanted: ReleasedGroup): ReleasedGroup[];
  /** Whether it has this very run of a Job. */
  hasRun(passage: PendingChanges): boolean;
}

/**
 * Keeps a new revision from the clusters that the rollout has not reached. Where replicas go is no part of a revision:
 * scaling, moves and failover go on, with the revision that the cluster has, or else the last completed one.
 */
export function holdForRollout(
  passage: PendingChanges,
  record: RolloutRecord,
  stable: StableRevision,
  context: ReleaseContext,
): void {
  const { binding } = passage.proposal;
  const isJob = binding.run !== undefined;
  if (record.state === 'Complete' || (isJob && !binding.removed && stable.hasRun(passage))) return;
  const clusters = clustersOf(passage.changes).minus(ClusterSet.union([clustersOf(record.admitted), context.leaving]));
  const where = `It is ${record.state === 'Halted' ? 'halted ' : ''}at stage ${record.stageName}`;
  const message = `Rollout ${record.name} has not reached this cluster. ${where}. ${record.message}`;
  const wait: Wait = { clusters, gate: 'Rollout', reason: record.state, message };

  for (const change of passage.changes.filter((each) => each.clusters.intersect(clusters).size > 0)) {
    const { from, to } = change;
    if (!to) {
      // A Job's old run goes only when its new one may come.
      if (binding.removed === true || isJob) passage.hold(change, wait);
    } else if (!from) {
      const wanted = { ...to, clusters: change.clusters.intersect(clusters) };
      arrive(passage, change, isJob ? [] : stable.works(passage, wanted), wait);
    } else if (!sameRevision(from, to, context)) {
      const scaled = isJob ? undefined : rescaleGroup(from, to.replicas, context);
      if (scaled && scaled !== from) passage.amend(change, wait, scaled);
      else passage.hold(change, wait);
    }
  }
}

/** Gives clusters that lack a resource its stable Works. Those for which there is none wait. */
function arrive(passage: PendingChanges, change: WorkChange, stable: readonly ReleasedGroup[], wait: Wait): void {
  let rest = change;
  let unchanged = ClusterSet.EMPTY;
  for (const group of stable) {
    if (group.work.id === change.to?.work.id) unchanged = ClusterSet.union([unchanged, group.clusters]);
    else rest = passage.amend(rest, { ...wait, clusters: group.clusters }, group);
  }
  passage.hold(rest, { ...wait, clusters: wait.clusters.minus(unchanged) });
}
