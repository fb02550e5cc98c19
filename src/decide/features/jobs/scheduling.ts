import type { Manifest } from '../../../api/kubernetes/identity.js';
import { formatAmounts, parseQuantity } from '../../../api/kubernetes/quantity.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Placement } from '../../../api/source/policy.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { ScheduleRequest, ScheduleResult } from '../../../scheduler/schedule.js';
import { runsOnEveryCluster } from './runs.js';

/** A Job for every cluster is never divided, whatever its policy does with other resources. */
export function jobPlacement(job: Manifest, placement: Placement): Placement {
  return runsOnEveryCluster(job) && placement.replicaScheduling
    ? { ...placement, replicaScheduling: undefined }
    : placement;
}

/** What the scheduler is asked for a Job. It answers with pods at a time; the completions are cut afterwards. */
export function jobRequest(request: ScheduleRequest, job: Manifest, run: Run, fleet: FleetView): ScheduleRequest {
  const placement = jobPlacement(job, request.placement);
  const duplicated = strategyOf(placement) === 'Duplicated';
  // A copy waits for its own cluster. Where there is a choice, it falls on a cluster that can start now.
  if (duplicated && !placement.spreadConstraints?.length) return { ...request, placement };

  const reporting = fleet.withLiveness('Reporting');
  const holding = ClusterSet.of(
    run.shares.filter((share) => duplicated || isActive(share)).map(({ cluster }) => cluster),
  );
  const { previous, filters, replicas = 1 } = request;
  return {
    ...request,
    placement,
    filters: [...filters, { reason: 'NotReporting', message: 'is not reporting', passing: reporting, newOnly: true }],
    previous: previous && {
      ...previous,
      assignments: restrictGroups(previous.assignments, ClusterSet.union([reporting, holding])),
    },
    ...(run.whole && !duplicated && { replicas: 1, request: allAtOnce(request, replicas) }),
  };
}

/** A Job that cannot be cut is scheduled as one replica that needs what all its pods do. */
function allAtOnce({ request = {} }: ScheduleRequest, pods: number): ScheduleRequest['request'] {
  const amounts = Object.entries({ ...request, pods: '1' }).map(
    ([name, quantity]) => [name, (parseQuantity(quantity) ?? 0n) * BigInt(pods)] as const,
  );
  return formatAmounts(new Map(amounts));
}

/** A filter that only keeps newcomers out, or the mere preference for another cluster, is no reason to interrupt a Job. */
const EXCLUDING = ['ClusterAffinity', 'NoVariant', 'SpreadConstraint', 'ClusterEviction'];

/** The clusters on which a running share may stay. */
export function allowedClusters(
  { schedule, rejected }: ScheduleResult,
  placement: Placement,
  fleet: FleetView,
): ClusterSet {
  const allowed = fleet.all.minus(clustersOf(rejected.filter(({ reason }) => EXCLUDING.includes(reason))));
  const rules =
    strategyOf(placement) === 'Static' ? (placement.replicaScheduling?.weightPreference?.staticWeightList ?? []) : [];
  const weighted = ClusterSet.union(rules.map(({ targetCluster }) => fleet.matching(targetCluster)));
  // Where no candidate has a weight, they all weigh the same.
  return clustersOf(schedule.assignments).minus(weighted).size === 0 ? allowed.intersect(weighted) : allowed;
}
