import { describeResource, refOf } from '../../api/kubernetes/identity.js';
import { canonicalJson } from '../../base/json.js';
import { workManifest } from '../../decide/model/manifests.js';
import { workView } from '../objects/work.js';
import type { ListRow, ListingContext } from './row.js';

export function workRows({ fleet, cluster: only }: ListingContext): ListRow[] {
  return fleet.clusters.names
    .filter((cluster) => only === undefined || cluster === only)
    .flatMap((cluster) =>
      [...fleet.ledger.bindings.values()].flatMap((binding) =>
        binding.released
          .filter(({ clusters }) => clusters.has(cluster))
          .map((group): ListRow => {
            const view = workView(binding, group, cluster, fleet);
            const { applied, appliedMessage, health, status } = fleet.itemOf(binding, group, cluster);
            const about = refOf(workManifest(group));
            return {
              view,
              about,
              cells: {
                CLUSTER: cluster,
                NAME: view.metadata.name,
                RESOURCE: describeResource(about),
                APPLIED: applied ? 'True' : 'False',
                HEALTH: health,
                MESSAGE: appliedMessage ?? '',
              },
              wide: { STATUS: status ? canonicalJson(status).slice(0, 200) : '' },
            };
          }),
      ),
    );
}
