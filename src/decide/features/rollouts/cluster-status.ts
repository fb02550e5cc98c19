import { type ResourceRef, describeResource } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import { type ReleasedGroup, objectKeyOf } from '../../../api/ledger/ledger.js';
import { awaitsDependency, healthStateOf, isFinalFailure } from '../../../api/protocol/health-state.js';
import { workReasonInfo } from '../../../api/protocol/reasons.js';
import type { WorkReport } from '../../../api/protocol/report.js';
import { ensure } from '../../../base/collections.js';
import { MESSAGE_LIMIT, oneLine, shorten } from '../../../kinds/stable-message.js';
import type { PassContext } from '../../model/context.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import { followersOf } from '../../model/restarts.js';
import { suspendedAmong } from '../../model/suspension.js';
import { pairGroups } from '../../model/work-changes.js';
import { sameRevision } from '../../render/rescale.js';

/** The state of all of a Rollout's resources on one cluster. */
export interface ClusterRolloutStatus {
  /** The revision has something for this cluster to run or to remove. If not, the cluster's health proves nothing. */
  involved: boolean;
  /** The cluster's work branch has the new revision of every resource. */
  current: boolean;
  /** The agent has reported on the new revision of every resource. */
  reported: boolean;
  healthy: boolean;
  /** All that keeps the cluster from being healthy is a wait for a dependency which has not failed. */
  onlyWaits: boolean;
  /** A failure that waiting will not fix. */
  failure?: string;
  /** The report that best explains why the cluster is not healthy. */
  cause?: Cause;
  /** The cluster has the new revision of a workload, and is about to get another replica count for it. */
  resizing?: boolean;
  /** A policy suspends dispatching to the cluster, so the Rollout skips it as it skips a silent cluster. */
  suspended?: boolean;
  /** Some resource has been evicted from the cluster. */
  evicted?: boolean;
  /**
   * Set if this very decision evicts a resource from the cluster. It tells whether the workload's health is the cause.
   */
  evicting?: 'Unhealthy' | 'Otherwise';
}

interface Cause {
  readonly resource: ResourceRef;
  readonly report: WorkReport;
}

type StatusOf = (cluster: string) => ClusterRolloutStatus;

/**
 * The status of each cluster that has, should have or has lost any of the resources. `admitted` are the clusters that
 * the Rollout has already allowed to take the new revision.
 */
export function clusterStatuses(
  resources: readonly DesiredBinding[],
  admitted: ClusterSet,
  context: PassContext,
): Map<string, ClusterRolloutStatus> {
  const statuses = new Map<string, ClusterRolloutStatus>();
  const statusOf: StatusOf = (cluster) =>
    ensure(statuses, cluster, () => ({
      involved: false,
      current: true,
      reported: true,
      healthy: true,
      onlyWaits: true,
    }));
  for (const resource of resources) {
    if (resource.binding.removed) noteRemoval(resource, admitted, statusOf, context);
    else noteWanted(resource, statusOf, context);
    noteObstacles(resource, statusOf, context);
  }
  noteRestarts(resources, statuses, context);
  return statuses;
}

/** A ConfigMap is healthy as soon as it is applied. What shows whether it works are the pods that roll for it. */
function noteRestarts(
  resources: readonly DesiredBinding[],
  statuses: ReadonlyMap<string, ClusterRolloutStatus>,
  { ledger, reports }: PassContext,
): void {
  const own = new Map(resources.map(({ key, binding }) => [key, binding.resource]));
  for (const { key, binding, group } of followersOf(own, ledger)) {
    if (own.has(key) || group.suspended) continue;
    for (const cluster of group.clusters.names) {
      const status = statuses.get(cluster);
      const report = reportAbout(group, reports.get(cluster)?.works.get(key));
      // Until the cluster has reported on the revision, the workload's health is from before the roll.
      if (status?.involved && status.reported) noteReport(status, binding.resource, report);
    }
  }
}

function noteWanted(resource: DesiredBinding, statusOf: StatusOf, context: PassContext): void {
  const { binding, wanted, before, previous } = resource;
  const waiting = clustersOf(previous?.waits.filter(({ reason }) => reason === 'AwaitingDependency') ?? []);
  for (const { clusters, from, to } of pairGroups(before, wanted)) {
    if (!to) continue;
    const released = from && sameRevision(from, to, context.interpreter) ? from : undefined;
    const isResizing = released !== undefined && !to.work.work.share && released.replicas !== to.replicas;
    const key = objectKeyOf(binding, to);
    for (const cluster of clusters.names) {
      const report = released && reportAbout(released, context.reports.get(cluster)?.works.get(key));
      const status = statusOf(cluster);
      status.involved = true;
      status.current &&= released !== undefined;
      status.resizing ||= isResizing;
      noteReport(status, binding.resource, report, waiting.has(cluster));
    }
  }
}

const isHealthyOrWaiting = (report: WorkReport | undefined): boolean =>
  report !== undefined && (isHealthy(report) || report.reason === 'AwaitingDependency');

/** Returns the report only if it is about this Work or, for a Job, about the same share. */
function reportAbout({ work }: ReleasedGroup, report: WorkReport | undefined): WorkReport | undefined {
  const { share } = work.work;
  const isSame = report?.work === work.id;
  return (share ? report?.share?.id === share.id || (isSame && awaitsDependency(report)) : isSame) ? report : undefined;
}

function noteReport(
  status: ClusterRolloutStatus,
  resource: ResourceRef,
  report: WorkReport | undefined,
  waitsInHub = false,
): void {
  status.onlyWaits &&= waitsInHub || isHealthyOrWaiting(report);
  status.reported &&= report !== undefined;
  status.healthy &&= report !== undefined && isHealthy(report);
  status.failure ??= report && failureOf(resource, report);
  if (!report?.message || isHealthy(report)) return;
  // A resource that is still progressing often only waits for the one that has failed.
  const hasFailed = (each: WorkReport): boolean =>
    each.applied ? healthStateOf(each) === 'Unhealthy' : !awaitsDependency(each);
  if (!status.cause || (hasFailed(report) && !hasFailed(status.cause.report))) status.cause = { resource, report };
}

/** Why a cluster that has failed is not healthy, as a clause for "On CLUSTER, <clause>. Push a fix, or revert". */
export function describeFailure({ failure, cause }: ClusterRolloutStatus): string {
  const why = cause ? `. ${describeResource(cause.resource)}${causeIn(cause.report)}` : '';
  return failure ?? `the new revision has not become healthy${why}`;
}

/** Agents of release 0.1.0 give no message for an object that is applied. */
function causeIn({ message }: WorkReport): string {
  return message ? `: ${shorten(oneLine(message), 2 * MESSAGE_LIMIT).replace(/\.$/, '')}` : '';
}

function isHealthy({ share, applied, health }: WorkReport): boolean {
  return share ? share.state === 'Complete' : applied && health === 'Healthy';
}

/**
 * Describes a reported failure that must halt the Rollout. Returns undefined if there is none, or if the problem passes
 * by itself, such as an old object that is still terminating.
 */
function failureOf(resource: ResourceRef, report: WorkReport): string | undefined {
  const { share, applied, reason, message = reason ?? '' } = report;
  // A Job that is withdrawn fails too, so only its share tells whether the revision is to blame.
  const hasFailed = share ? share.state === 'Failed' : /* mutant: final-failure */ isFinalFailure(report);
  if (hasFailed) return `${describeResource(resource)} has failed${causeIn(report)}`;
  if (applied || !workReasonInfo(reason).failsRollout) return undefined;
  // The caller builds "On CLUSTER, <result>. Push a fix, or revert", so drop the final period and lower-case a leading
  // "Cannot". Agents of release 0.1.0 do not name the resource in their messages, so add the name if it is missing.
  const name = describeResource(resource);
  const clause = message.replace(/\.$/, '');
  return clause.includes(name) ? clause.replace(/^Cannot /, 'cannot ') : `${name} is not applied: ${clause}`;
}

/**
 * Notes the progress of a resource that the new revision deletes. A cluster counts as healthy once its agent no longer
 * reports the object. If another gate holds the deletion, as for an approval, the Rollout does not wait for it.
 */
function noteRemoval(
  { key, before, previous }: DesiredBinding,
  admitted: ClusterSet,
  statusOf: StatusOf,
  { reports }: PassContext,
): void {
  const stillReleased = clustersOf(before);
  const heldOtherwise = clustersOf((previous?.waits ?? []).filter(({ gate }) => gate !== ROLLOUT_GATE));
  for (const cluster of ClusterSet.union([stillReleased, admitted]).names) {
    const status = statusOf(cluster);
    status.involved = true;
    status.current &&= !stillReleased.has(cluster);
    const isPending = stillReleased.has(cluster) ? !heldOtherwise.has(cluster) : reports.get(cluster)?.works.get(key);
    if (isPending) status.reported = status.healthy = status.onlyWaits = false;
  }
}

export const ROLLOUT_GATE = 'Rollout';

/** Notes suspensions, failed renderings and evictions. */
function noteObstacles({ binding, wanted, before }: DesiredBinding, statusOf: StatusOf, context: PassContext): void {
  for (const cluster of suspendedAmong(clustersOf([...before, ...wanted]), binding.claim).names)
    statusOf(cluster).suspended = true;
  for (const cluster of clustersOf(binding.target.filter(({ work }) => !work)).names) {
    const failure = `${describeResource(binding.resource)} cannot be rendered`;
    Object.assign(statusOf(cluster), { involved: true, current: false, healthy: false, onlyWaits: false, failure });
  }
  for (const { clusters, sequence, reason } of binding.evictions ?? []) {
    for (const status of clusters.names.map(statusOf)) {
      status.evicted = true;
      if (sequence === context.sequence && status.evicting !== 'Unhealthy')
        status.evicting = reason === 'ApplicationFailure' ? 'Unhealthy' : 'Otherwise';
    }
  }
}
