import { syncPhasesOf } from '../../api/kubernetes/foreign-hooks.js';
import { groupOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import type { Template } from '../../api/source/source.js';
import { sum } from '../../base/collections.js';
import { numberAt } from '../../base/json.js';
import { isCronJob, isFleetCronJob } from '../../decide/features/cronjobs/spec.js';
import { primaryManifest, workManifest } from '../../decide/model/manifests.js';
import { cronCells, cronMessage, lastRunMessage } from '../features/cronjobs.js';
import { jobCells } from '../features/jobs.js';
import { type ClusterState, statesView } from '../objects/cluster-states.js';
import { type ObjectView, withStatus } from '../objects/object-view.js';
import { templateView } from '../objects/template.js';
import { chosenItems, hubMessage, isOnChosenCluster, placementCell } from './bindings.js';
import type { Cells } from './cells.js';
import type { GroupKind } from '../../kinds/kind-names.js';
import type { ListRow, ListingContext } from './row.js';
import { countCells, stateCells } from './state-cells.js';

/** The rows for an ordinary kind from the source, such as Deployments. */
export function templateRows({ group, kind }: GroupKind, context: ListingContext): ListRow[] {
  const { fleet, source, interpreter } = context;
  return [...source.templates.values()].flatMap((template) => {
    const { manifest, location } = template.variants[0];
    const binding = bindingOf(template, fleet.ledger);
    if (manifest.kind !== kind || groupOf(manifest.apiVersion) !== group) return [];
    if (!isOnChosenCluster(binding, context)) return [];
    const states = context.states.of(binding);
    const view = withStatus(templateView(template, fleet, interpreter), { clusterStates: statesView(states) });
    return {
      view,
      cells: cellsOf(template, view, states, context),
      wide: { POLICY: binding?.claim?.policy.name ?? '', FILE: `${location.file}:${location.line}` },
    };
  });
}

/** A sync hook has no binding of its own, and is shown by its latest run. */
function bindingOf(template: Template, { bindings, runs }: Ledger): Binding | undefined {
  const manifest = primaryManifest(template);
  if (bindings.has(template.key) || syncPhasesOf(manifest).length === 0) return bindings.get(template.key);
  const { name, namespace } = manifest.metadata;
  const startOf = ({ run = '' }: Binding): number => runs.get(run)?.createdAt ?? 0;
  return [...bindings.values()]
    .filter(
      ({ resource, released: [group] }) =>
        resource.namespace === namespace &&
        group &&
        workManifest(group).metadata.annotations?.[ANNOTATIONS.hook] === name,
    )
    .sort((a, b) => startOf(a) - startOf(b))
    .at(-1);
}

function cellsOf(
  template: Template,
  view: ObjectView,
  states: readonly ClusterState[],
  context: ListingContext,
): Cells {
  const { fleet, now } = context;
  const manifest = primaryManifest(template);
  const { namespace, name } = manifest.metadata;
  const binding = bindingOf(template, fleet.ledger);
  const run = fleet.runOf(binding);
  const identity = { ...(namespace !== undefined && { NAMESPACE: namespace }), NAME: name };
  const fromCron = cronMessage(template, fleet, now) || lastRunMessage(template.key, fleet, context.cluster);
  const { STATE, ...problem } = stateCells(states, hubMessage(binding, context) || fromCron);
  if (run) return { ...identity, ...jobCells(run, fleet.shares(run)), ...problem };
  const reported = binding ? context.states.reported(binding) : [];
  return {
    ...identity,
    ...readyCell(view, reported),
    ...(isCronJob(manifest) && cronCells(manifest, view.status, now)),
    CLUSTERS: placementCell(binding, fleet),
    ...countCells(chosenItems(binding, context), reported),
    ...(isFleetCronJob(manifest) && { CLUSTERS: '<fleet>', APPLIED: '', HEALTHY: '' }),
    STATE,
    ...problem,
  };
}

/** The pods that are known to be ready, and those that the clusters want. */
function readyCell({ status }: ObjectView, reported: readonly ClusterState[]): Cells {
  const summed = numberAt(status, 'readyReplicas');
  const counted = reported.filter(({ ready }) => ready !== undefined);
  if (counted.length === 0 && (summed ?? numberAt(status, 'numberReady')) === undefined) return {};
  // A Lua rule may compute `readyReplicas` from fields that have other names.
  const isFromRule = counted.length === 0 && reported.some(({ state }) => state !== 'Silent' && state !== 'Pending');
  const ready = isFromRule ? (summed ?? 0) : sum(counted.map(({ ready = 0 }) => ready));
  return { READY: `${ready}/${sum(reported.map(({ wanted = 0 }) => wanted))}` };
}
