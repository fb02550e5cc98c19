import { type Amounts, parseQuantity } from '../../../api/kubernetes/quantity.js';
import type { ClusterStatus, ResourceList } from '../../../api/source/cluster.js';
import { objectAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import { podRequests } from '../../../kinds/requirements.js';
import type { KubeApi, LiveObject, ResourceType } from '../../../kube/api.js';
import { PODS } from '../../../kube/builtin-types.js';

const NODES: ResourceType = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false };
const ONE_POD: Amounts = new Map([['pods', 1000n]]);

export interface NodeTotals {
  readonly summary: NonNullable<ClusterStatus['nodeSummary']>;
  /** The names of the nodes that are Ready and not cordoned. */
  readonly schedulable: ReadonlySet<string>;
  readonly allocatable: Amounts;
}

/**
 * Exact sums over the schedulable nodes. `allocating` is what pods without a node request. A resource that no
 * schedulable node offers is left out.
 */
export interface Usage {
  readonly allocatable: Amounts;
  readonly allocated: Amounts;
  readonly allocating: Amounts;
}

export function amountsOf(list: ResourceList | undefined): Amounts {
  return new Map(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseQuantity(quantity) ?? 0n]));
}

export async function sumNodes(kube: Pick<KubeApi, 'list'>, signal: AbortSignal): Promise<NodeTotals> {
  const totals = { summary: { totalNum: 0, readyNum: 0 }, schedulable: new Set<string>(), allocatable: amountsOf({}) };
  for await (const { items } of kube.list({ type: NODES }, signal)) {
    for (const node of items) {
      totals.summary.totalNum++;
      if (!isReady(node)) continue;
      totals.summary.readyNum++;
      if (valueAt(node, 'spec', 'unschedulable') === true) continue;
      totals.schedulable.add(node.metadata.name);
      for (const [name, milli] of amountsOf(objectAt(node, 'status', 'allocatable') as ResourceList | undefined)) {
        if (milli > 0n) totals.allocatable.set(name, (totals.allocatable.get(name) ?? 0n) + milli);
      }
    }
  }
  return totals;
}

/** Keeps one page of pods in memory at a time. `listed` counts all pods, as a measure of how costly the list was. */
export async function sumPods(
  kube: Pick<KubeApi, 'list'>,
  { schedulable, allocatable }: NodeTotals,
  signal: AbortSignal,
): Promise<Usage & { readonly listed: number }> {
  const totals = { allocatable, allocated: amountsOf({}), allocating: amountsOf({}), listed: 0 };
  for await (const { items } of kube.list({ type: PODS }, signal)) {
    totals.listed += items.length;
    for (const pod of items) {
      const node = stringAt(pod, 'spec', 'nodeName');
      if (hasFinished(pod) || (node && !schedulable.has(node))) continue;
      const sums = node ? totals.allocated : totals.allocating;
      for (const [name, milli] of [...podRequests(pod.spec), ...ONE_POD]) {
        if (allocatable.has(name)) sums.set(name, (sums.get(name) ?? 0n) + milli);
      }
    }
  }
  return totals;
}

function isReady(node: LiveObject): boolean {
  return objectsAt(node, 'status', 'conditions').some(({ type, status }) => type === 'Ready' && status === 'True');
}

function hasFinished(pod: LiveObject): boolean {
  const phase = stringAt(pod, 'status', 'phase');
  return phase === 'Succeeded' || phase === 'Failed';
}
