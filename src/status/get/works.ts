import { describeResource, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup } from '../../api/ledger/ledger.js';
import { canonicalJson } from '../../base/json.js';
import { workManifest } from '../../decide/model/manifests.js';
import { type ClusterState, readyText, reasonText, statesView, stateText } from '../objects/cluster-states.js';
import { withStatus } from '../objects/object-view.js';
import { workView } from '../objects/work.js';
import type { ListRow, ListingContext } from './row.js';

export function workRows(context: ListingContext): ListRow[] {
  const { fleet, states, cluster: only } = context;
  const bindings = [...fleet.ledger.bindings.values()].map((binding) => ({
    binding,
    reported: states.reported(binding),
  }));
  return fleet.clusters.names
    .filter((cluster) => only === undefined || cluster === only)
    .flatMap((cluster) => {
      const alone = ClusterSet.of([cluster]);
      return bindings.flatMap(({ binding, reported }) =>
        binding.released
          .filter(({ clusters }) => clusters.has(cluster))
          .map((group) => {
            const shared = reported.find(({ clusters }) => clusters.has(cluster));
            const own = shared && { ...shared, clusters: alone, ...states.replicasOn(binding, alone) };
            return workRow(binding, group, cluster, own, context);
          }),
      );
    });
}

function workRow(
  binding: Binding,
  group: ReleasedGroup,
  cluster: string,
  state: ClusterState | undefined,
  { fleet }: ListingContext,
): ListRow {
  const view = withStatus(workView(binding, group, cluster, fleet), {
    clusterStates: statesView(state ? [state] : []),
  });
  const { applied, status } = fleet.itemOf(binding, group, cluster);
  const about = refOf(workManifest(group));
  return {
    view,
    about,
    cells: {
      CLUSTER: cluster,
      NAME: view.metadata.name,
      RESOURCE: describeResource(about),
      APPLIED: applied ? 'True' : 'False',
      HEALTH: state && applied && state.state !== 'Silent' ? stateText(state) : 'Unknown',
      READY: readyText(state ?? {}),
      REASON: state ? reasonText(state) : '',
      MESSAGE: state && state.state !== 'Healthy' ? state.message : '',
    },
    wide: { STATUS: status ? canonicalJson(status).slice(0, 200) : '' },
  };
}
