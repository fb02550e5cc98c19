import { parseQuantity } from '../api/kubernetes/quantity.js';
import { objectsAt, stringAt } from '../base/json.js';
import type { ApiClient } from './api-client.js';

/** A member's simulated nodes, which are identical. `cpu`, `memory` and `pods` are the capacity of each node. */
export interface Nodes {
  readonly count?: number;
  readonly cpu?: string | number;
  readonly memory?: string;
  readonly pods?: string | number;
}

const DEFAULT_NODES: Required<Nodes> = { count: 1, cpu: '8', memory: '32Gi', pods: 110 };
const MAX_NODES = 1000;

const SIMULATED = 'sandbox.gitmada.io/simulated';

/** Returns `base` with the fields that `changes` sets. Throws on an invalid count or capacity. */
export function resolveNodes(changes: Nodes = {}, base = DEFAULT_NODES): Required<Nodes> {
  const { count = base.count, cpu = base.cpu, memory = base.memory, pods = base.pods } = changes;
  if (!Number.isInteger(count) || count < 0 || count > MAX_NODES) {
    throw new Error(`The number of nodes must be a whole number from 0 to ${MAX_NODES}, not ${count}.`);
  }
  if (!isCapacity(cpu)) throw new Error(`A node's cpu must be a quantity such as 4 or 500m, not "${cpu}".`);
  if (!isCapacity(memory)) throw new Error(`A node's memory must be a quantity such as 16Gi, not "${memory}".`);
  if (!/^\d{1,6}$/.test(String(pods))) throw new Error(`A node's pods must be a whole number, not "${pods}".`);
  return { count, cpu, memory, pods };
}

function isCapacity(quantity: string | number): boolean {
  return (parseQuantity(quantity) ?? -1n) >= 0n;
}

export function nodeNames({ count }: Required<Nodes>): string[] {
  return Array.from({ length: count }, (_, index) => `node-${index + 1}`);
}

/** Creates, updates and deletes Node objects until the cluster's simulated nodes match `nodes`. */
export async function registerNodes(client: ApiClient, nodes: Required<Nodes>): Promise<void> {
  const wanted = nodeNames(nodes);
  const list = await client.expect('GET', `/api/v1/nodes?labelSelector=${SIMULATED}`);
  const present = objectsAt(list, 'items').map((node) => stringAt(node, 'metadata', 'name') ?? '');
  const status = nodeStatus(nodes, stringAt(await client.expect('GET', '/version'), 'gitVersion'));
  for (const name of wanted) {
    const labels = { [SIMULATED]: 'true', 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux' };
    if (present.includes(name)) await client.expect('PATCH', `/api/v1/nodes/${name}/status`, { status });
    else await client.expect('POST', '/api/v1/nodes', { metadata: { name, labels }, status });
  }
  for (const name of present.filter((name) => !wanted.includes(name))) {
    await client.expect('DELETE', `/api/v1/nodes/${name}`, { propagationPolicy: 'Background' });
  }
}

/** The status lists no address, so `kubectl logs` and `kubectl exec` fail at once and connect to nothing. */
function nodeStatus({ cpu, memory, pods }: Required<Nodes>, kubeletVersion: string | undefined): object {
  const capacity = { cpu: String(cpu), memory, pods: String(pods), 'ephemeral-storage': '100Gi' };
  const now = new Date().toISOString();
  return {
    capacity,
    allocatable: capacity,
    nodeInfo: { kubeletVersion, operatingSystem: 'linux' },
    conditions: [
      { type: 'Ready', status: 'True', reason: 'KubeletReady', lastHeartbeatTime: now, lastTransitionTime: now },
    ],
  };
}
