import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { type ResourceKey, describeKey } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Run } from '../../../api/protocol/jobs.js';
import { chartKeyOf } from '../../../api/protocol/order.js';
import { isDeleteHook } from '../../../api/source/chart.js';
import { concatenated, groupBy } from '../../../base/collections.js';
import type { PassContext } from '../../model/context.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import type { DecisionInputs } from '../../model/inputs.js';
import type { ResourcePlacement } from '../../model/placement.js';
import type { StageResult } from '../../model/stage.js';
import { type MembersOf, breakCycles } from './cycles.js';
import { namesIn } from './names.js';
import { NodeReader, type OrderNode } from './nodes.js';
import { asksForOrder, partsOf } from './parts.js';
import { settleWaves } from './waves.js';

/** What waits for what, according to the source and the placement. It has no cycles. */
export interface OrderGraph {
  readonly nodes: readonly OrderNode[];
  /** The nodes of a resource, or of all the resources of a Chart. */
  readonly membersOf: MembersOf;
  readonly runOf: (key: ResourceKey) => Run | undefined;
  readonly isInSource: (key: ResourceKey) => boolean;
  /** By the key of a Chart, the clusters for which it is not rendered. Its members there are not known. */
  readonly unrendered: ReadonlyMap<ResourceKey, ClusterSet>;
}

/** For the context of the ordering gates. There is no graph if the fleet orders nothing. */
export interface WithOrder {
  readonly order: OrderGraph | undefined;
}

/** Resolves every ordering annotation, and reports unknown names and cycles. */
export function planOrder(
  { source: committed }: DecisionInputs,
  { source, fleet, ledger }: PassContext,
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  desired: readonly DesiredBinding[],
): StageResult<OrderGraph | undefined> {
  const isUsed =
    ledger.ordering !== undefined ||
    committed.chartOrder?.some(({ dependsOn }) => dependsOn) === true ||
    desired.some((resource) => asksForOrder(resource, source.templates.get(resource.key)));
  if (!isUsed) return { value: undefined };

  const reader = new NodeReader(committed, fleet);
  const nodes = concatenated(desired, (resource) => {
    const template = source.templates.get(resource.key);
    const parts = partsOf(resource, template, fleet).filter(({ manifests }) => !isDeleteHook(manifests[0]));
    return concatenated(parts, (part) => reader.read(part, template));
  });
  const byKey = groupBy(nodes, ({ key }) => key);
  // A Namespace goes to every cluster, so it does not tell where its Chart is.
  const byChart = groupBy(nodes, ({ key, chart }) => (placements.get(key)?.everywhere ? undefined : chart));
  const graph: OrderGraph = {
    nodes,
    membersOf: (key) => byKey.get(key) ?? byChart.get(key) ?? [],
    runOf: (key) => placements.get(key)?.run,
    isInSource: (key) => namesIn(committed).has(key),
    unrendered: new Map([...(source.unavailableCharts ?? [])].map((chart) => [chartKeyOf(chart), fleet.all])),
  };
  const diagnostics = [
    ...reader.diagnostics,
    ...settleWaves(nodes, byKey),
    ...breakCycles(nodes, graph.membersOf),
    ...unplacedWarnings(graph, placements),
  ];
  return { value: graph, diagnostics };
}

/** Warns of a dependency that no policy selects. One that is only unschedulable at present has its own warning. */
function unplacedWarnings(
  { nodes, membersOf, unrendered }: OrderGraph,
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
): Diagnostic[] {
  const needs = concatenated(nodes, (node) => (node.clusters.size > 0 ? node.needs : []));
  return [...groupBy(needs, ({ key }) => key)].flatMap(([key, [first]]) => {
    const members = membersOf(key);
    const isSelected = members.some((member) => placements.get(member.key)?.schedule);
    if (!first || isSelected || clustersOf(members).size > 0 || unrendered.has(key)) return [];
    const message = `${first.declaredBy} waits for ${describeKey(key)}, which is placed on no cluster. Select that in a policy, or remove the dependency.`;
    return warningAt(first.location, 'DependencyNotPlaced', message);
  });
}
