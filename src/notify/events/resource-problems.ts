import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Run } from '../../api/protocol/jobs.js';
import { deletionApprovalGate } from '../../decide/gates/deletion-approval.js';
import { recreateApprovalGate } from '../../decide/gates/recreate-approval.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import type { StatusGroup } from '../../status/progress/placement-status.js';
import type { ResourceStatus } from '../../status/progress/resource-status.js';
import { withoutSubject } from '../../status/subjects.js';
import { GRACE_MS, graceOf } from './grace.js';
import { NO_CLUSTER, type Problem, type Subject } from './problem.js';

export function subjectOf(key: ResourceKey): Subject {
  const { kind, namespace, name } = identityOf(key);
  return { kind, namespace: namespace || undefined, name, key };
}

const clustersOrNone = ({ clusters }: StatusGroup): ClusterSet => (clusters.size > 0 ? clusters : NO_CLUSTER);

/** The Job was created, and has ended badly. A Job that cannot be created or cannot start is a failing workload. */
const isEndedJob = ({ binding }: ResourceStatus, { state, applied }: StatusGroup): boolean =>
  binding?.run !== undefined && state === 'Failed' && applied;

export function isFailing(status: ResourceStatus, group: StatusGroup): boolean {
  // A refused work branch fails every resource of its cluster, and is announced once, for the cluster.
  if (group.reason === 'WorkRefused' || isEndedJob(status, group)) return false;
  const isUnscheduled = group.clusters.size === 0 && group.reason === status.binding?.schedule?.reason;
  return isUnscheduled || group.state === 'Failed' || group.state === 'Unhealthy' || group.reason === 'Flapping';
}

/** The Jobs that a fleet CronJob fires go by the CronJob, or each tick would be a new message. */
export const ownerOf = ({ key, binding }: ResourceStatus): ResourceKey => binding?.firedBy ?? key;

export function workloadProblems(fleet: FleetStatus, statuses: readonly ResourceStatus[]): Problem[] {
  const periods = [...fleet.ledger.members.values()].map(({ heartbeatSeconds }) => heartbeatSeconds * 1000);
  const periodMs = periods.reduce((longest, each) => Math.max(longest, each), 0);
  return statuses.flatMap((status) =>
    status.groups
      .filter((group) => isFailing(status, group))
      .map((group): Problem => {
        const { reason, message, impact } = group;
        const about = { event: 'WorkloadFailed', subject: subjectOf(ownerOf(status)) } as const;
        return {
          ...about,
          clusters: clustersOrNone(group),
          reason,
          message,
          impact,
          graceMs: graceOf(group, periodMs),
        };
      }),
  );
}

export function jobProblems(fleet: FleetStatus, statuses: readonly ResourceStatus[]): Problem[] {
  const latest = new Map<ResourceKey, { status: ResourceStatus; run: Run }>();
  for (const status of statuses) {
    const run = fleet.runOf(status.binding);
    // Of a CronJob's runs, only the newest that has a result counts.
    if (!run || (!run.outcome && !status.groups.some((group) => isEndedJob(status, group)))) continue;
    if (run.createdAt >= (latest.get(ownerOf(status))?.run.createdAt ?? 0))
      latest.set(ownerOf(status), { status, run });
  }
  return [...latest.values()].flatMap(({ status, run }) => problemsOfRun(status, run));
}

function problemsOfRun(status: ResourceStatus, run: Run): Problem[] {
  const isFired = status.binding?.firedBy !== undefined;
  const about = { subject: subjectOf(ownerOf(status)), occasion: isFired ? undefined : run.id, graceMs: 0 };
  const inState = (wanted: string): ClusterSet =>
    ClusterSet.of(run.shares.filter(({ state }) => state === wanted).map(({ cluster }) => cluster));
  const lostOn = inState('Lost').minus(inState('Failed'));
  return status.groups
    .filter((group) => isEndedJob(status, group))
    .flatMap((group): Problem[] => {
      const { reason, message } = group;
      const all = clustersOrNone(group);
      const lost = all === NO_CLUSTER && run.outcome === 'Lost' ? all : all.intersect(lostOn);
      return [
        { ...about, event: 'JobLost', clusters: lost, reason: 'ShareLost', message },
        { ...about, event: 'JobFailed', clusters: all.minus(lost), reason, message },
      ];
    })
    .filter(({ clusters }) => clusters.size > 0);
}

/** These come from the ledger, because a worse state, such as a failure, would hide the wait in the status. */
export function approvalProblems({ ledger, clusters: staying }: FleetStatus): Problem[] {
  return [...ledger.bindings].flatMap(([key, { resource, waits }]) =>
    waits
      .filter((wait) => deletionApprovalGate.matches(wait) || recreateApprovalGate.matches(wait))
      .map(({ clusters, reason, message }): Problem => ({
        event: 'ApprovalNeeded',
        subject: subjectOf(key),
        // A cluster that is leaving is announced once, and not for each resource on it.
        clusters: clusters.intersect(staying),
        reason,
        message: withoutSubject(message, resource),
        graceMs: GRACE_MS.certain,
      }))
      .filter(({ clusters }) => clusters.size > 0),
  );
}
