import { type Manifest, groupOf } from '../../api/kubernetes/identity.js';
import type { HealthRow } from './row.js';
import { DATA_ROWS } from './rows/data.js';
import { DELIVERY_ROWS } from './rows/delivery.js';
import { NETWORK_ROWS } from './rows/network.js';
import { PLATFORM_ROWS } from './rows/platform.js';
import { WORKLOAD_ROWS } from './rows/workloads.js';

export const HEALTH_ROWS: readonly HealthRow[] = [
  ...DATA_ROWS,
  ...DELIVERY_ROWS,
  ...NETWORK_ROWS,
  ...PLATFORM_ROWS,
  ...WORKLOAD_ROWS,
];

/** Such as `Rollout argoproj.io` and `* *.crossplane.io`. */
export function keysOfRow({ groups, kinds = '*' }: HealthRow): string[] {
  return groups.split(/\s+/).flatMap((group) => kinds.split(/\s+/).map((kind) => `${kind} ${group}`));
}

const BY_KEY = new Map(HEALTH_ROWS.flatMap((row) => keysOfRow(row).map((key) => [key, row] as const)));

/** A row that names the kind comes first, and then the one with the most exact group. */
export function rowOf({ apiVersion, kind }: Pick<Manifest, 'apiVersion' | 'kind'>): HealthRow | undefined {
  const group = groupOf(apiVersion);
  const labels = group.split('.');
  const groups = [group, ...labels.slice(1).map((_, index) => ['*', ...labels.slice(index + 1)].join('.'))];
  return [kind, '*'].flatMap((name) => groups.map((each) => BY_KEY.get(`${name} ${each}`))).find(Boolean);
}
