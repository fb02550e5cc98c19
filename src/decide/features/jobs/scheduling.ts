import type { Manifest } from '../../../api/kubernetes/identity.js';
import { formatAmounts, parseQuantity } from '../../../api/kubernetes/quantity.js';
import { ClusterSet, clustersOf, restrictGroups } from '../../../api/ledger/cluster-set.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Placement } from '../../../api/source/policy.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { ScheduleRequest, ScheduleResult } from '../../../scheduler/schedule.js';
import { runsOnEveryCluster } from './annotations.js';

/**
 * The placement that applies to a Job. An `EveryCluster` Job is never divided, even if its policy divides other
 * resources.
 */
export function jobPlacement(job: Manifest, placement: Placement): Placement {
  return runsOnEveryCluster(job) && placement.replicaScheduling
    ? { ...placement, replicaScheduling: undefined }
    : placement;
}

/**
 * The request to the scheduler for a Job. The scheduler divides the parallelism, and `splitJob` divides the completions
 * afterwards.
 */
export function jobRequest(request: ScheduleRequest, job: Manifest, run: Run, fleet: FleetView): ScheduleRequest {
  const placement = jobPlacement(job, request.placement);
  const duplicated = strategyOf(placement) === 'Duplicated';
  // If every selected cluster runs a full copy, a cluster that is not reporting is still assigned, and its copy waits
  // for it. Otherwise the scheduler has a choice, and the filter below keeps new work on reporting clusters.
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

/** A Job that cannot be divided is scheduled as one replica that requests the resources of all its pods. */
function allAtOnce({ request = {} }: ScheduleRequest, pods: number): ScheduleRequest['request'] {
  const amounts = Object.entries({ ...request, pods: '1' }).map(
    ([name, quantity]) => [name, (parseQuantity(quantity) ?? 0n) * BigInt(pods)] as const,
  );
  return formatAmounts(new Map(amounts));
}

/**
 * The scheduler's reasons for rejecting a cluster that also make a running share leave that cluster. Any other reason
 * only keeps new shares out.
 */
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
  // With static weights, a share must leave a cluster that has no weight. But if no candidate cluster has a weight, the
  // scheduler weighs them all equally. That shows as an assignment outside `weighted`, and then no share leaves for
  // lack of a weight.
  return clustersOf(schedule.assignments).minus(weighted).size === 0 ? allowed.intersect(weighted) : allowed;
}
