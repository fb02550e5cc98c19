import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding, Schedule } from '../../api/ledger/ledger.js';
import type { Placement } from '../../api/source/policy.js';
import { sum } from '../../base/collections.js';
import { CapacityTracker } from '../../scheduler/capacity.js';
import { strategyOf } from '../../scheduler/divide.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { countsByCluster, ignoresSpread } from '../../scheduler/schedule.js';
import { groupClusters } from '../group-clusters.js';
import type { DivisionExplanation } from './explanation.js';

type Arithmetic = Pick<DivisionExplanation, 'message' | 'rows'>;

/** Explains how the replicas were divided among the eligible clusters. Undefined for a kind without replicas. */
export function divisionOf(
  { claim, schedule }: Binding,
  eligible: ClusterSet,
  view: FleetView,
): DivisionExplanation | undefined {
  if (!claim || schedule?.replicas === undefined) return undefined;
  const { placement } = claim.spec;
  const { replicas, assignments } = schedule;
  const strategy = strategyOf(placement);
  if (strategy === 'Duplicated') {
    const rows = assignments.map(({ clusters, replicas = 0 }) => ({ clusters: clusters.names, replicas }));
    return { strategy, replicas, message: `Each selected cluster gets all ${replicas}`, rows };
  }
  const spread = Boolean(placement.spreadConstraints?.length) && !ignoresSpread(placement);
  const { message, rows } =
    strategy === 'Static'
      ? byWeight(placement, schedule, spread ? clustersOf(assignments) : eligible, view)
      : byCapacity(strategy, schedule, eligible, view);
  return { strategy, replicas, message, rows: rows.toSorted((a, b) => b.replicas - a.replicas) };
}

/**
 * Each cluster's weight from `staticWeightList`: the greatest among the entries that match it. If no entry matches any
 * cluster, every cluster has weight 1.
 */
export function weightsOf(placement: Placement, clusters: ClusterSet, view: FleetView): Map<string, number> {
  const rules = (placement.replicaScheduling?.weightPreference?.staticWeightList ?? []).map(
    ({ targetCluster, weight }) => ({ weight, clusters: view.matching(targetCluster).intersect(clusters) }),
  );
  const fallback = clustersOf(rules).size === 0 ? 1 : 0;
  const weights = new Map(clusters.names.map((name) => [name, fallback]));
  for (const rule of rules) {
    for (const name of rule.clusters.names) weights.set(name, Math.max(weights.get(name) ?? 0, rule.weight));
  }
  return weights;
}

function byWeight(placement: Placement, schedule: Schedule, among: ClusterSet, view: FleetView): Arithmetic {
  const { replicas = 0, assignments } = schedule;
  const counts = countsByCluster(assignments);
  const weights = weightsOf(placement, among, view);
  const total = sum(weights.values());
  return {
    message: `Each cluster's exact share is ${replicas} × its weight / ${total}. Webster's method rounds the shares so that they add up; a tie goes to the cluster with fewer replicas, then to the one that had the replica, then to one that is not 16 replicas ahead of its equals over earlier workloads, then by a hash of resource and cluster`,
    rows: groupClusters(among.names, (name) => {
      const weight = weights.get(name) ?? 0;
      const exact = Math.round((1000 * replicas * weight) / (total || 1)) / 1000;
      return { weight, exact, replicas: counts.get(name) ?? 0 };
    }),
  };
}

/**
 * Explains a division by free capacity. The ledger does not store the capacity that the scheduler saw, so this shows
 * the current capacity.
 */
function byCapacity(
  strategy: 'Dynamic' | 'Aggregated',
  schedule: Schedule,
  among: ClusterSet,
  view: FleetView,
): Arithmetic {
  const counts = countsByCluster(schedule.assignments);
  const capacity = new CapacityTracker(view, () => []);
  const rule =
    strategy === 'Dynamic'
      ? "Replicas go in proportion to each cluster's room (how many more replicas fit)"
      : 'Replicas are packed into as few clusters as hold them, starting with the one that has the most room';
  const history =
    schedule.reason === 'Success'
      ? "The counts were fixed earlier, from the room at that time, and a change in room alone moves nothing. The room shown is today's"
      : "The room shown is today's, without subtracting replicas that other resources were assigned but have not started";
  return {
    message: `${rule}. ${history}`,
    rows: groupClusters(among.names, (name) => ({
      room: view.get(name).status?.resourceSummary && capacity.free(name, schedule.request),
      replicas: counts.get(name) ?? 0,
    })),
  };
}
