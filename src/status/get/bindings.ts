import { type ResourceRef, keyOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import type { FleetStatus } from '../fleet-status.js';
import { bindingView, listClusters, visibleBindings } from '../objects/binding.js';
import { statesView } from '../objects/cluster-states.js';
import { withStatus } from '../objects/object-view.js';
import { listCell } from './cells.js';
import type { ListRow, ListingContext } from './row.js';
import { countCells, stateCells } from './state-cells.js';

export function bindingRows(context: ListingContext, isWanted: (resource: ResourceRef) => boolean): ListRow[] {
  const { fleet, source } = context;
  return visibleBindings(fleet)
    .filter((binding) => isWanted(binding.resource) && isOnChosenCluster(binding, context))
    .map((binding) => {
      const { resource, schedule, claim } = binding;
      const labels = source.templates.get(keyOf(resource))?.variants[0].manifest.metadata.labels;
      const states = context.states.of(binding);
      const view = withStatus(bindingView(binding, fleet, labels), { clusterStates: statesView(states) });
      return {
        view,
        about: resource,
        cells: {
          NAMESPACE: resource.namespace ?? '',
          NAME: view.metadata.name,
          SCHEDULED: schedule ? (schedule.reason === 'Success' ? 'True' : 'False') : '',
          CLUSTERS: placementCell(binding, fleet),
          ...countCells(chosenItems(binding, context), context.states.reported(binding)),
          ...stateCells(states, hubMessage(binding, context)),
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

/** The items of `fleet.items` that a table counts. */
export function chosenItems(binding: Binding | undefined, { fleet, cluster }: ListingContext): ClusterItem[] {
  const items = binding ? fleet.items(binding) : [];
  return cluster === undefined ? items : items.filter(({ clusterName }) => clusterName === cluster);
}

/** The first reason why the hub does not run a resource where it should, or an empty string. */
export function hubMessage(binding: Binding | undefined, { fleet, cluster }: ListingContext): string {
  if (!binding) return '';
  const { waits, released, schedule, requiredBy } = binding;
  const chosen = cluster === undefined ? fleet.clusters : ClusterSet.of([cluster]);
  const wait = waits.find(({ clusters }) => clusters.size === 0 || clusters.intersect(chosen).size > 0);
  if (!wait && released.length === 0 && fleet.runOf(binding)?.outcome)
    return `The Job has had its run. To run it again, give the annotation ${ANNOTATIONS.run} a new value`;
  if (schedule?.message !== undefined) return schedule.message;
  if (wait) return wait.message;
  return !schedule && !requiredBy && released.length === 0
    ? 'No policy selects the resource. Add a PropagationPolicy for it'
    : '';
}
