import { describeResource, keyOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { type Binding, type ReleasedGroup, objectKeyOf } from '../../../api/ledger/ledger.js';
import type { WorkReport } from '../../../api/protocol/report.js';
import { ensure } from '../../../base/collections.js';
import { suspendedAmong } from '../../gates/suspension.js';
import type { ReleaseContext } from '../../model/context.js';
import { type PendingChanges, pairGroups } from '../../model/pending-changes.js';
import { rescaleGroup } from '../../render/rescale.js';

/** Where one cluster stands with all of a rollout's resources. */
export interface ClusterRolloutStatus {
  /** The revision has something for it to run or to remove. Otherwise its health proves nothing. */
  involved: boolean;
  /** Its branch has the present revision of each. */
  current: boolean;
  /** Its agent has reported on each of those. */
  reported: boolean;
  healthy: boolean;
  /** Something that waiting will not mend. */
  failure?: string;
  /** It has the revision of a workload, and is to get another count of it. */
  resizing?: boolean;
  /** A policy sends it nothing, so it can no more take part than a silent one. */
  suspended?: boolean;
  /** Some resource is kept away from it by an eviction. */
  evicted?: boolean;
  /** Whether this very decision evicts one, and if so whether for being unhealthy. */
  evicting?: 'Unhealthy' | 'Otherwise';
}

/** Replica counts are no part of a revision, and nor is the progress of a Job's share. */
export function sameRevision(from: ReleasedGroup | undefined, to: ReleasedGroup, context: ReleaseContext): boolean {
  if (!from || from.work.id === to.work.id) return from !== undefined;
  const { share } = to.work.work;
  return share
    ? share.id === from.work.work.share?.id
    : rescaleGroup(to, from.replicas, context)?.work.id === from.work.id;
}

type Lookup = (cluster: string) => ClusterRolloutStatus;

/** For each cluster that has, should have or has lost any of the resources. `admitted` are those that the rollout has reached. */
export function standings(
  passages: readonly PendingChanges[],
  admitted: ClusterSet,
  context: ReleaseContext,
): Map<string, ClusterRolloutStatus> {
  const result = new Map<string, ClusterRolloutStatus>();
  const of: Lookup = (cluster) =>
    ensure(result, cluster, () => ({ involved: false, current: true, reported: true, healthy: true }));
  for (const passage of passages) {
    if (passage.proposal.binding.removed) noteRemoval(passage, admitted, of, context);
    else noteWanted(passage, of, context);
    noteObstacles(passage, of, context);
  }
  return result;
}

function noteWanted(
  { proposal: { binding, wanted }, before }: PendingChanges,
  of: Lookup,
  context: ReleaseContext,
): void {
  for (const { clusters, from, to } of pairGroups(before, wanted)) {
    if (!to) continue;
    const current = sameRevision(from, to, context);
    const key = objectKeyOf(binding, to);
    const { share } = to.work.work;
    for (const cluster of clusters.names) {
      const report = current ? context.reports.get(cluster)?.works.get(key) : undefined;
      const answer = (share ? report?.share?.id === share.id : report?.work === from?.work.id) ? report : undefined;
      const standing = of(cluster);
      standing.involved = true;
      standing.current &&= current;
      standing.reported &&= answer !== undefined;
      standing.healthy &&= answer !== undefined && isHealthy(answer);
      standing.failure ??= answer && failureOf(binding, answer);
      standing.resizing ||= current && !share && from?.replicas !== to.replicas;
    }
  }
}

function isHealthy({ share, applied, health }: WorkReport): boolean {
  return share ? share.state === 'Complete' : applied && health === 'Healthy';
}

/** An object that is still terminating, or a Job that is being started, is on its way. */
function failureOf({ resource }: Pick<Binding, 'resource'>, report: WorkReport): string | undefined {
  const { share, applied, reason, message = reason } = report;
  if (share?.state === 'Failed') return `${describeResource(resource)} has failed`;
  if (applied || (reason !== 'ApplyFailed' && reason !== 'Conflict')) return undefined;
  return `${describeResource(resource)} is not applied: ${message?.replace(/\.$/, '')}`;
}

/** A removal counts once the agent has made it. One that another gate holds, as for an approval, is not waited for. */
function noteRemoval(
  { proposal, before }: PendingChanges,
  admitted: ClusterSet,
  of: Lookup,
  context: ReleaseContext,
): void {
  const key = keyOf(proposal.binding.resource);
  const holding = clustersOf(before);
  const excused = clustersOf((proposal.previous?.waits ?? []).filter(({ gate }) => gate !== 'Rollout'));
  for (const cluster of ClusterSet.union([holding, admitted]).names) {
    const standing = of(cluster);
    standing.involved = true;
    standing.current &&= !holding.has(cluster);
    const pending = holding.has(cluster) ? !excused.has(cluster) : context.reports.get(cluster)?.works.get(key);
    if (pending) standing.reported = standing.healthy = false;
  }
}

function noteObstacles(
  { proposal: { binding, wanted }, before }: PendingChanges,
  of: Lookup,
  context: ReleaseContext,
): void {
  for (const cluster of suspendedAmong(clustersOf([...before, ...wanted]), binding.claim).names)
    of(cluster).suspended = true;
  for (const cluster of clustersOf(binding.target.filter(({ work }) => !work)).names) {
    const failure = `${describeResource(binding.resource)} cannot be rendered`;
    Object.assign(of(cluster), { involved: true, current: false, healthy: false, failure });
  }
  for (const { clusters, sequence, reason } of binding.evictions ?? []) {
    for (const standing of clusters.names.map(of)) {
      standing.evicted = true;
      if (sequence === context.sequence && standing.evicting !== 'Unhealthy')
        standing.evicting = reason === 'ApplicationFailure' ? 'Unhealthy' : 'Otherwise';
    }
  }
}
