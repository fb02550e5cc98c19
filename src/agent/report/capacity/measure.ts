import { type Amounts, parseQuantity } from '../../../api/kubernetes/quantity.js';
import type { ClusterStatus, ResourceList } from '../../../api/source/cluster.js';
import { objectAt, objectsAt, stringAt, valueAt } from '../../../base/json.js';
import { podRequests } from '../../../kinds/builtin.js';
import type { KubeApi, LiveObject, ResourceType } from '../../../kube/api.js';
import { PODS } from '../../../kube/builtin-types.js';

const NODES: ResourceType = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false };
const ONE_POD: Amounts = new Map([['pods', 1000n]]);

export interface NodeTotals {
  readonly summary: NonNullable<ClusterStatus['nodeSummary']>;
  /** The nodes that take pods. */
  readonly open: ReadonlySet<string>;
  readonly allocatable: Amounts;
}

/** Exact sums. Only resources that some open node offers are counted. */
export interface Usage {
  readonly allocatable: Amounts;
  readonly allocated: Amounts;
  readonly allocating: Amounts;
}

export function amountsOf(list: ResourceList | undefined): Amounts {
  return new Map(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseQuantity(quantity) ?? 0n]));
}

export async function sumNodes(kube: Pick<KubeApi, 'list'>, signal: AbortSignal): Promise<NodeTotals> {
  const tally = { summary: { totalNum: 0, readyNum: 0 }, open: new Set<string>(), allocatable: amountsOf({}) };
  for await (const { items } of kube.list({ type: NODES }, signal)) {
    for (const node of items) {
      tally.summary.totalNum++;
      if (!isReady(node)) continue;
      tally.summary.readyNum++;
      if (valueAt(node, 'spec', 'unschedulable') === true) continue;
      tally.open.add(node.metadata.name);
      for (const [name, milli] of amountsOf(objectAt(node, 'status', 'allocatable') as ResourceList | undefined)) {
        if (milli > 0n) tally.allocatable.set(name, (tally.allocatable.get(name) ?? 0n) + milli);
      }
    }
  }
  return tally;
}

/** Holds one page of pods at a time. `listed` counts every pod, as a measure of what the list cost. */
export async function sumPods(
  kube: Pick<KubeApi, 'list'>,
  { open, allocatable }: NodeTotals,
  signal: AbortSignal,
): Promise<Usage & { readonly listed: number }> {
  const tally = { allocatable, allocated: amountsOf({}), allocating: amountsOf({}), listed: 0 };
  for await (const { items } of kube.list({ type: PODS }, signal)) {
    tally.listed += items.length;
    for (const pod of items) {
      const node = stringAt(pod, 'spec', 'nodeName');
      if (hasFinished(pod) || (node && !open.has(node))) continue;
      const sums = node ? tally.allocated : tally.allocating;
      for (const [name, milli] of [...podRequests(pod.spec), ...ONE_POD]) {
        if (allocatable.has(name)) sums.set(name, (sums.get(name) ?? 0n) + milli);
      }
    }
  }
  return tally;
}

function isReady(node: LiveObject): boolean {
  return objectsAt(node, 'status', 'conditions').some(({ type, status }) => type === 'Ready' && status === 'True');
}

function hasFinished(pod: LiveObject): boolean {
  const phase = stringAt(pod, 'status', 'phase');
  return phase === 'Succeeded' || phase === 'Failed';
}
