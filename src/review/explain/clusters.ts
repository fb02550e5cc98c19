import { describeResource } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding, Group } from '../../api/ledger/ledger.js';
import { sum } from '../../base/collections.js';
import { strategyOf } from '../../scheduler/divide.js';
import type { Rejection } from '../../scheduler/filters.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { ignoresSpread } from '../../scheduler/schedule.js';
import { groupClusters } from '../group-clusters.js';
import { weightsOf } from './division.js';
import type { ClusterVerdict } from './explanation.js';

type Why = Pick<ClusterVerdict, 'reason' | 'message'>;

/** The replicas of all the groups that a cluster is in. A Job may have several shares there. */
function replicasOn(groups: readonly Group[], cluster: string): number | undefined {
  const counts = groups.flatMap(({ clusters, replicas }) => (clusters.has(cluster) ? (replicas ?? []) : []));
  return counts.length > 0 ? sum(counts) : undefined;
}

/** Why each cluster of the fleet is to have the resource, or is not. Those that are come first. */
export function explainClusters(
  binding: Binding,
  rejected: readonly Rejection[] | undefined,
  view: FleetView,
): ClusterVerdict[] {
  const wanted = clustersOf(binding.target);
  const scheduled = clustersOf(binding.schedule?.assignments ?? []);
  const passedOver = whyPassedOver(binding, rejected && view.all.minus(clustersOf(rejected)), view);
  return groupClusters(view.all.names, (name) => {
    if (wanted.has(name))
      return { placed: true, replicas: replicasOn(binding.target, name), ...whyPlaced(binding, name, scheduled) };
    const rejection = rejected?.find(({ clusters }) => clusters.has(name));
    const why = rejection && { reason: rejection.reason, message: `The cluster ${rejection.message}` };
    return { placed: false, ...(why ?? passedOver(name)) };
  }).sort((a, b) => Number(b.placed) - Number(a.placed));
}

function whyPlaced({ everywhere, requiredBy = [], run, schedule }: Binding, name: string, scheduled: ClusterSet): Why {
  if (everywhere) return { reason: 'Everywhere', message: 'It goes there without a policy' };
  if (scheduled.has(name)) {
    if (schedule?.reason !== 'Success') return { reason: 'Kept', message: 'It stays while it cannot be scheduled' };
    const term = schedule.affinityName === undefined ? '' : `, under the affinity ${schedule.affinityName}`;
    return { reason: 'Scheduled', message: `Selected by the policy${term}` };
  }
  const needing = requiredBy.filter(({ clusters }) => clusters.has(name));
  if (needing.length > 0)
    return {
      reason: 'Required',
      message: `Needed by ${needing.map((each) => describeResource(each.resource)).join(', ')}`,
    };
  return run
    ? { reason: 'Share', message: 'It has a share of the run' }
    : { reason: 'Kept', message: 'It stays there' };
}

/** For clusters that no filter rejected. `eligible` is undefined if the scheduler was not asked at all. */
function whyPassedOver(binding: Binding, eligible: ClusterSet | undefined, view: FleetView): (name: string) => Why {
  const { claim, schedule, removed, everywhere, run } = binding;
  const always = (reason: string, message: string) => (): Why => ({ reason, message });
  if (removed) return always('Removed', 'The resource has left the source');
  if (everywhere) return always('NoVariant', 'The resource is not written for the cluster');
  if (!claim) return always('NoPolicy', 'No policy sends it there');
  if (run) return always('NoShare', 'It has no share of the run');
  if (!eligible || !schedule) return always('NotScheduled', 'The resource is not being scheduled');
  if (schedule.reason !== 'Success')
    return always(schedule.reason, 'Eligible, but the resource could not be scheduled');

  const { placement } = claim.spec;
  if (placement.spreadConstraints?.length && !ignoresSpread(placement))
    return always('NotChosen', 'Eligible, but other clusters satisfy the spread constraints');
  if (schedule.replicas === undefined || strategyOf(placement) !== 'Static')
    return always('NoReplicas', 'Eligible, but the replicas fitted elsewhere when they were divided');
  const weights = weightsOf(placement, eligible, view);
  return (name) =>
    weights.get(name)
      ? { reason: 'NoReplicas', message: 'Eligible, but its share rounds to no replicas' }
      : { reason: 'NoWeight', message: 'Eligible, but no entry of staticWeightList gives it a weight' };
}
