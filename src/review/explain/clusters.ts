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

/** A cluster's replicas, summed over every group that it is in. A Job may have several shares on one cluster. */
function replicasOn(groups: readonly Group[], cluster: string): number | undefined {
  const counts = groups.flatMap(({ clusters, replicas }) => (clusters.has(cluster) ? (replicas ?? []) : []));
  return counts.length > 0 ? sum(counts) : undefined;
}

/**
 * For each cluster of the fleet, why the resource is placed there or not. Clusters that get the resource come first.
 */
export function explainClusters(
  binding: Binding,
  rejected: readonly Rejection[] | undefined,
  view: FleetView,
): ClusterVerdict[] {
  const wanted = clustersOf(binding.target);
  const scheduled = clustersOf(binding.schedule?.assignments ?? []);
  const notChosen = whyNotChosen(binding, rejected && view.all.minus(clustersOf(rejected)), view);
  return groupClusters(view.all.names, (name) => {
    if (wanted.has(name))
      return { placed: true, replicas: replicasOn(binding.target, name), ...whyPlaced(binding, name, scheduled) };
    const rejection = rejected?.find(({ clusters }) => clusters.has(name));
    const why = rejection && { reason: rejection.reason, message: `The cluster ${rejection.message}` };
    return { placed: false, ...(why ?? notChosen(name)) };
  }).sort((a, b) => Number(b.placed) - Number(a.placed));
}

function whyPlaced({ everywhere, requiredBy = [], run, schedule }: Binding, name: string, scheduled: ClusterSet): Why {
  if (everywhere) return { reason: 'Everywhere', message: 'The resource needs no policy to be placed here' };
  if (scheduled.has(name)) {
    if (schedule?.reason !== 'Success')
      return { reason: 'Kept', message: 'The resource stays here while it cannot be scheduled' };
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
    ? { reason: 'Share', message: "The cluster has a share of the Job's run" }
    : { reason: 'Kept', message: 'The resource stays where it was last placed' };
}

/**
 * Explains the clusters that passed every filter and still did not get the resource. `eligible` is undefined if the
 * scheduler did not run for this resource.
 */
function whyNotChosen(binding: Binding, eligible: ClusterSet | undefined, view: FleetView): (name: string) => Why {
  const { claim, schedule, removed, everywhere, run } = binding;
  const always = (reason: string, message: string) => (): Why => ({ reason, message });
  if (removed) return always('Removed', 'The resource has left the source');
  if (everywhere) return always('NoVariant', 'The resource has no overlay or values for the cluster');
  if (!claim) return always('NoPolicy', 'No policy places the resource here');
  if (run) return always('NoShare', "The cluster has no share of the Job's run");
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
      ? { reason: 'NoReplicas', message: "Eligible, but the cluster's share rounds to 0 replicas" }
      : { reason: 'NoWeight', message: 'Eligible, but no entry of staticWeightList gives the cluster a weight' };
}
