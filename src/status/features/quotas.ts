import { keyOf } from '../../api/kubernetes/identity.js';
import { type Amounts, formatAmounts, parseQuantity } from '../../api/kubernetes/quantity.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { ResourceList } from '../../api/source/cluster.js';
import { objectAt } from '../../base/json.js';
import type { ListRow, ListingContext } from '../get/row.js';

/**
 * The rows of `gitmada get federatedresourcequotas`, with the usage that the clusters report. A cluster that is silent,
 * or has not applied the current quota, is left out of the totals.
 */
export function quotaRows({ source, fleet, cluster: only }: ListingContext): ListRow[] {
  return source.quotas.flatMap(({ namespace, name, labels, annotations, overall, assignments }) => {
    if (only !== undefined && !assignments.some(({ clusterName }) => clusterName === only)) return [];
    const key = keyOf({ apiVersion: 'v1', kind: 'ResourceQuota', namespace, name });
    const binding = assignments.length > 0 ? fleet.ledger.bindings.get(key) : undefined;
    const items = binding ? fleet.items(binding) : [];
    const aggregatedStatus = items.flatMap(({ clusterName, status }) =>
      status ? { clusterName, hard: objectAt(status, 'hard'), used: objectAt(status, 'used') } : [],
    );
    const totals: Amounts = new Map();
    for (const [resource, amount] of aggregatedStatus.flatMap(({ used }) => Object.entries(used ?? {}))) {
      const milli = typeof amount === 'string' || typeof amount === 'number' ? parseQuantity(amount) : undefined;
      if (milli !== undefined) totals.set(resource, (totals.get(resource) ?? 0n) + milli);
    }
    const overallUsed = formatAmounts(totals);
    return {
      view: {
        apiVersion: API_VERSIONS.policy,
        kind: 'FederatedResourceQuota',
        metadata: { namespace, name, labels, annotations },
        spec: { overall, staticAssignments: assignments.map(({ clusterName, hard }) => ({ clusterName, hard })) },
        status: { overall, overallUsed, aggregatedStatus },
      },
      cells: {
        NAMESPACE: namespace,
        NAME: name,
        OVERALL: describe(overall),
        USED: describe(overallUsed),
        REPORTING: `${aggregatedStatus.length}/${assignments.length}`,
      },
      wide: { CLUSTERS: assignments.map(({ clusterName }) => clusterName).join() },
    };
  });
}

function describe(list: ResourceList): string {
  return Object.entries(list)
    .map(([resource, amount]) => `${resource}=${amount}`)
    .join();
}
