import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { clustersOf } from '../../api/ledger/cluster-set.js';
import { chosenItems, hubMessage, isOnChosenCluster } from '../get/bindings.js';
import { listCell } from '../get/cells.js';
import type { ListRow, ListingContext } from '../get/row.js';
import { countCells, stateCells } from '../get/state-cells.js';
import { chartParts } from '../objects/chart-parts.js';
import { statesView, worstFirst } from '../objects/cluster-states.js';

/** The rows of `gitmada get charts`. Each sums the Chart's resources. */
export function chartRows(context: ListingContext): ListRow[] {
  const { fleet, source, cluster, states } = context;
  return chartParts(source, fleet.ledger).flatMap(({ namespace, name, resources, bindings }) => {
    if (cluster !== undefined && !bindings.some((each) => isOnChosenCluster(each, context))) return [];
    const parts = worstFirst(bindings.flatMap((binding) => states.ofPart(binding)));
    const worst = stateCells(parts, bindings.map((binding) => hubMessage(binding, context)).find(Boolean));
    const clusters = clustersOf(bindings.flatMap((binding) => fleet.released(binding)));
    const status = {
      resources,
      clusters: clusters.names,
      message: worst.MESSAGE || undefined,
      clusterStates: statesView(parts),
    };
    return {
      view: { apiVersion: API_VERSIONS.gitmada, kind: 'Chart', metadata: { name, namespace }, status },
      cells: {
        NAMESPACE: namespace,
        NAME: name,
        RESOURCES: String(resources.length),
        CLUSTERS: listCell(clusters.names, ','),
        ...countCells(
          bindings.flatMap((binding) => chosenItems(binding, context)),
          bindings.flatMap((binding) => states.reported(binding)),
        ),
        ...worst,
      },
      wide: {},
    };
  });
}
