import { type ResourceKey, describeResource } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { isConfiguration, triggersOfWork } from '../../decide/model/restarts.js';
import type { FleetStatus } from '../fleet-status.js';
import { type StatusGroup, placementStatus } from './placement-status.js';

/**
 * A workload's Work does not change when it restarts for a ConfigMap or Secret. So until a cluster reports on that
 * object's new version, the workload's health there is that of the old pods.
 */
export function awaitedRestarts(binding: Binding, fleet: FleetStatus, silent: ClusterSet): StatusGroup[] {
  if (isConfiguration(binding.resource)) return [];
  return fleet.released(binding).flatMap((group) =>
    triggersOfWork(group.work).flatMap((key) => {
      const trigger = fleet.ledger.bindings.get(key);
      if (!trigger) return [];
      const clusters = unreported(key, trigger, group.clusters.minus(silent), fleet);
      const message = `The pods may roll once ${describeResource(trigger.resource)} is applied`;
      return clusters.size > 0 ? [{ ...placementStatus('Pending', false, 'WaitingForConfig', message), clusters }] : [];
    }),
  );
}

function unreported(key: ResourceKey, { released }: Binding, among: ClusterSet, fleet: FleetStatus): ClusterSet {
  return clustersOf(
    released.map(({ clusters, work }) => ({
      clusters: clusters.intersect(among).filter((name) => fleet.reportOf(name)?.works.get(key)?.work !== work.id),
    })),
  );
}
