import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import { type FleetStatus, describeWorkRefusal } from '../../status/fleet-status.js';
import type { ClusterState, ClusterStates } from '../../status/objects/cluster-states.js';
import { groupClusters } from '../group-clusters.js';
import type { ReportGroup } from './explanation.js';

/** What the clusters report on a resource, worst first. Clusters that report the same share one entry. */
export function reportsOf(binding: Binding, fleet: FleetStatus, states: ClusterStates): ReportGroup[] {
  const items = new Map(fleet.items(binding).map((item) => [item.clusterName, item]));
  return states.reported(binding).flatMap((status) => {
    const { state, reason, impact } = status;
    return groupClusters(status.clusters.names, (name) => {
      const { applied = false, health = 'Unknown' } = items.get(name) ?? {};
      return { applied, health, message: messageOf(status, name, items.get(name), fleet) };
    }).map((group) => ({
      ...group,
      state,
      reason,
      impact,
      ...states.replicasOn(binding, ClusterSet.of(group.clusters)),
    }));
  });
}

function messageOf(
  { state, message }: ClusterState,
  cluster: string,
  item: ClusterItem | undefined,
  fleet: FleetStatus,
): string | undefined {
  if (fleet.reportOf(cluster) || fleet.readFailures.has(cluster) || item?.applied) {
    return state === 'Healthy' ? undefined : message;
  }
  const refusal = fleet.reports.get(cluster)?.refusal;
  return refusal ? describeWorkRefusal(refusal) : 'The cluster has not reported yet';
}
