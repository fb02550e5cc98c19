// Replicas that will use a cluster's capacity, but that the cluster's reported figures do not include yet.
import { type Schedule, objectKeyOf } from '../../api/ledger/ledger.js';
import type { WorkReport } from '../../api/protocol/report.js';
import type { WorkId } from '../../api/protocol/work.js';
import type { Reservation } from '../../scheduler/capacity.js';
import { countsByCluster } from '../../scheduler/schedule.js';
import type { PassContext } from '../model/context.js';
import type { SchedulingRound } from './round.js';

/** The replicas that earlier decisions have assigned and whose pods do not exist yet. */
export function* unreportedReplicas(
  previous: SchedulingRound['previous'],
  { source, reports }: PassContext,
): Generator<Reservation> {
  for (const [key, { resource, schedule, target }] of previous) {
    if (!schedule?.replicas || !source.templates.has(key)) continue;
    for (const { clusters, replicas = 0, name, work } of target) {
      // Reserve no more replicas than the schedule has. A resource that cannot be divided is scheduled as one replica
      // whose request covers all its pods, so counting each pod would reserve too much.
      const scheduled = Math.min(replicas, schedule.replicas);
      const objectKey = objectKeyOf({ resource }, { name });
      for (const cluster of clusters.names) {
        const missing = missingReplicas(scheduled, work, reports.get(cluster)?.works.get(objectKey));
        if (missing > 0) yield { cluster, replicas: missing, request: schedule.request };
      }
    }
  }
}

/** While a workload starts or rolls out, the cluster's figures include only the pods that it has created so far. */
function missingReplicas(scheduled: number, work: WorkId | undefined, report: WorkReport | undefined): number {
  if (!report) return scheduled;
  const { share, status } = report;
  const hasStarted = share
    ? share.state !== 'Claimed' || Boolean(status?.active ?? status?.succeeded)
    : report.work === work && report.applied && report.health !== 'Unhealthy';
  if (hasStarted) return 0;
  return scheduled - (typeof status?.replicas === 'number' ? status.replicas : 0);
}

/** The replicas that a new schedule adds to each cluster. */
export function* addedReplicas(before: Schedule | undefined, after: Schedule): Generator<Reservation> {
  const earlier = countsByCluster(before?.assignments);
  for (const [cluster, count] of countsByCluster(after.assignments)) {
    const replicas = count - (earlier.get(cluster) ?? 0);
    if (replicas > 0) yield { cluster, replicas, request: after.request };
  }
}
