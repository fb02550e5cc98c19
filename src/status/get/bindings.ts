import { type ResourceRef, keyOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import type { FleetStatus } from '../fleet-status.js';
import { bindingView, listClusters, visibleBindings } from '../objects/binding.js';
import { countCells, listCell } from './cells.js';
import type { ListRow, ListingContext } from './row.js';

export function bindingRows(context: ListingContext, isWanted: (resource: ResourceRef) => boolean): ListRow[] {
  const { fleet, source } = context;
  return visibleBindings(fleet)
    .filter((binding) => isWanted(binding.resource) && isOnChosenCluster(binding, context))
    .map((binding) => {
      const { resource, schedule, claim } = binding;
      const labels = source.templates.get(keyOf(resource))?.variants[0].manifest.metadata.labels;
      const view = bindingView(binding, fleet, labels);
      const items = fleet.items(binding);
      return {
        view,
        about: resource,
        cells: {
          NAMESPACE: resource.namespace ?? '',
          NAME: view.metadata.name,
          SCHEDULED: schedule ? (schedule.reason === 'Success' ? 'True' : 'False') : '',
          CLUSTERS: placementCell(binding, fleet),
          ...countCells(items),
          MESSAGE: firstProblem(binding, items, fleet),
        },
        wide: { POLICY: claim?.policy.name ?? '' },
      };
    });
}

/** True without `--cluster`, and otherwise if the resource is released to that cluster. */
export function isOnChosenCluster(binding: Binding | undefined, { fleet, cluster }: ListingContext): boolean {
  if (cluster === undefined) return true;
  return binding !== undefined && fleet.released(binding).some(({ clusters }) => clusters.has(cluster));
}

/** The clusters that have a resource, with their replicas: `a:2,b:1`. */
export function placementCell(binding: Binding | undefined, fleet: FleetStatus): string {
  const clusters = listClusters(binding ? fleet.released(binding) : []);
  return listCell(
    clusters.map(({ name, replicas }) => (replicas === undefined ? name : `${name}:${replicas}`)),
    ',',
  );
}

/** For the MESSAGE column: the first reason why a resource is not running where it should, or an empty string. */
export function firstProblem(binding: Binding | undefined, items: readonly ClusterItem[], fleet: FleetStatus): string {
  if (!binding) return '';
  const { waits, released, schedule, requiredBy } = binding;
  const wait = waits.find(({ clusters }) => clusters.size === 0 || clusters.intersect(fleet.clusters).size > 0);
  if (!wait && released.length === 0 && fleet.runOf(binding)?.outcome)
    return `The Job has had its run. To run it again, give the annotation ${ANNOTATIONS.run} a new value`;
  if (schedule?.message !== undefined) return schedule.message;
  if (wait) return wait.message;
  const item = items.find(({ appliedMessage }) => appliedMessage);
  if (item) return `${item.clusterName}: ${item.appliedMessage}`;
  return !schedule && !requiredBy && released.length === 0
    ? 'No policy selects the resource. Add a PropagationPolicy for it'
    : '';
}
