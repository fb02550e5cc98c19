import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Eviction } from '../../../api/source/failover.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { ScheduleRequest, ScheduleResult } from '../../../scheduler/schedule.js';
import type { PassContext } from '../../model/context.js';
import type { Scheduler } from '../../place/evictor.js';
import { type EvictionCause, clustersOfCauses } from './causes.js';
import { barredClusters } from './earlier-evictions.js';

/** A way to ask where a resource would go if it left some clusters. */
export interface Trial {
  /** The clusters that the resource is in now. */
  readonly placed: ClusterSet;
  /** The policy divides the replicas among clusters. Otherwise each cluster has a whole copy. */
  readonly isDivided: boolean;
  readonly without: (leaving: ClusterSet) => ScheduleResult;
}

interface TrialInputs {
  readonly request: ScheduleRequest;
  readonly scheduler: Scheduler;
  readonly placed: ClusterSet;
  /**
   * The causes of eviction that are due now. Causes on clusters that do not have the resource are included, so that the
   * resource is not moved to such a cluster.
   */
  readonly due: readonly EvictionCause[];
  readonly earlier: readonly Eviction[];
}

export const assignedBy = ({ schedule }: ScheduleResult): ClusterSet => clustersOf(schedule.assignments);

export const hasSucceeded = ({ schedule }: ScheduleResult): boolean => schedule.reason === 'Success';

export function trialFor({ request, scheduler, placed, due, earlier }: TrialInputs, context: PassContext): Trial {
  const isDivided = request.replicas !== undefined && strategyOf(request.placement) !== 'Duplicated';
  // A resource is not newly placed in a cluster that it would be evicted from. The exception is a whole copy for a
  // silent cluster: that copy waits for the cluster to come back, unless some other cluster can take it.
  const avoided = clustersOfCauses(due.filter(({ reason }) => isDivided || reason !== 'ClusterUnreachable')).minus(
    placed,
  );
  const silent = clustersOfCauses(due).minus(placed).minus(avoided);
  const without = (leaving: ClusterSet): ScheduleResult => {
    const search = leaving.size > 0 ? fromAnyTerm(scheduler) : scheduler;
    const excluding = (...sets: ClusterSet[]): ScheduleResult =>
      scheduleExcluding(ClusterSet.union([avoided, leaving, ...sets]), earlier, request, search, context);
    const result = excluding();
    if (assignedBy(result).intersect(silent).size === 0) return result;
    const other = excluding(silent);
    const replacements = assignedBy(other).minus(assignedBy(result)).intersect(context.reporting);
    return hasSucceeded(other) && replacements.size > 0 ? other : result;
  };
  return { placed, isDivided, without };
}

/**
 * The scheduler normally tries only the entry of `clusterAffinities` that is in use, and later ones. If none of those
 * fits an evicted resource, this wrapper tries again from the first entry.
 */
function fromAnyTerm(scheduler: Scheduler): Scheduler {
  return (request) => {
    const result = scheduler(request);
    const { previous } = request;
    if (hasSucceeded(result) || previous?.affinityName === undefined) return result;
    return scheduler({ ...request, previous: { ...previous, affinityName: undefined } });
  };
}

/**
 * Schedules without `excluded`, and without the clusters that earlier evictions keep the resource out of. If nothing
 * fits, tries again with the clusters that were evicted for being unreachable and are now reporting again. A cluster on
 * which the workload itself failed stays excluded.
 */
function scheduleExcluding(
  excluded: ClusterSet,
  earlier: readonly Eviction[],
  request: ScheduleRequest,
  scheduler: Scheduler,
  { fleet, reporting }: PassContext,
): ScheduleResult {
  const attempt = (unreachable: ClusterSet): ScheduleResult => {
    const passing = fleet.all.minus(
      ClusterSet.union([excluded, barredClusters(earlier, 'ApplicationFailure'), unreachable]),
    );
    const filter = { reason: 'ClusterEviction', message: 'is one that the resource is evicted from', passing };
    return scheduler({ ...request, filters: [filter, ...request.filters] });
  };
  const unreachable = barredClusters(earlier, 'ClusterUnreachable');
  const result = attempt(unreachable);
  const recovered = unreachable.intersect(reporting);
  return hasSucceeded(result) || recovered.size === 0 ? result : attempt(unreachable.minus(recovered));
}
