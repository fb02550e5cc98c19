import { groupOf } from '../../api/kubernetes/identity.js';
import type { Binding } from '../../api/ledger/ledger.js';
import type { Template } from '../../api/source/source.js';
import { sum } from '../../base/collections.js';
import { numberAt } from '../../base/json.js';
import { isCronJob, isFleetCronJob } from '../../decide/features/cronjobs/spec.js';
import { primaryManifest } from '../../decide/model/manifests.js';
import { cronCells, cronMessage } from '../features/cronjobs.js';
import { jobCells } from '../features/jobs.js';
import { listClusters } from '../objects/binding.js';
import type { ObjectView } from '../objects/object-view.js';
import { templateView } from '../objects/template.js';
import { firstProblem, isOnChosenCluster, placementCell } from './bindings.js';
import { type Cells, countCells } from './cells.js';
import type { GroupKind } from './kind-names.js';
import type { ListRow, ListingContext } from './row.js';

/** The rows for an ordinary kind from the source, such as Deployments. */
export function templateRows({ group, kind }: GroupKind, context: ListingContext): ListRow[] {
  const { fleet, source, interpreter } = context;
  return [...source.templates.values()].flatMap((template) => {
    const { manifest, location } = template.variants[0];
    const binding = fleet.ledger.bindings.get(template.key);
    if (manifest.kind !== kind || groupOf(manifest.apiVersion) !== group) return [];
    if (!isOnChosenCluster(binding, context)) return [];
    const view = templateView(template, fleet, interpreter);
    return {
      view,
      cells: cellsOf(template, binding, view, context),
      wide: { POLICY: binding?.claim?.policy.name ?? '', FILE: `${location.file}:${location.line}` },
    };
  });
}

function cellsOf(
  template: Template,
  binding: Binding | undefined,
  view: ObjectView,
  { fleet, now }: ListingContext,
): Cells {
  const manifest = primaryManifest(template);
  const { namespace, name } = manifest.metadata;
  const items = binding ? fleet.items(binding) : [];
  const run = fleet.runOf(binding);
  const ready = numberAt(view.status, 'readyReplicas');
  const desired = sum(listClusters(binding ? fleet.released(binding) : []).map(({ replicas = 0 }) => replicas));
  return {
    ...(namespace !== undefined && { NAMESPACE: namespace }),
    NAME: name,
    ...(ready !== undefined && { READY: `${ready}/${desired}` }),
    ...(isCronJob(manifest) && cronCells(manifest, view.status, now)),
    ...(run ? jobCells(run, fleet.shares(run)) : { CLUSTERS: placementCell(binding, fleet), ...countCells(items) }),
    ...(isFleetCronJob(manifest) && { CLUSTERS: '<fleet>', APPLIED: '', HEALTHY: '' }),
    MESSAGE: firstProblem(binding, items, fleet) || cronMessage(template, fleet, now),
  };
}
