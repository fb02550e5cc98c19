import { describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { formatAge } from '../../base/duration.js';
import type { ListRow, ListingContext } from './row.js';

interface PendingDeletion {
  readonly resource: { readonly kind: string; readonly namespace?: string; readonly name: string };
  readonly clusters: readonly string[];
  readonly reason: string;
  readonly message?: string;
  readonly finalizers?: readonly string[];
  readonly since?: string;
}

const DELETION_GATES: readonly string[] = ['HeldDeletion', 'InUse', 'Preservation'];
const FROM_LAST_REPORT = 'The cluster has stopped reporting, so this is from its last report.';

/**
 * Objects that should be gone but still exist, because a gate holds the deletion or the cluster has not finished it.
 * Clusters that are leaving the fleet are included.
 */
export function pendingDeletions({ fleet }: Pick<ListingContext, 'fleet'>): PendingDeletion[] {
  const held = [...fleet.ledger.bindings.values()].flatMap(({ resource, waits }) =>
    waits
      .filter(({ gate }) => DELETION_GATES.includes(gate))
      .map(({ clusters, reason, message }) => ({ resource, clusters: clusters.names, reason, message })),
  );
  const reported = [...fleet.ledger.members].flatMap(([cluster, { liveness }]) =>
    (fleet.reportOf(cluster)?.deletions ?? []).map(({ key, ...rest }) => {
      const { kind, namespace, name } = identityOf(key);
      const message = liveness === 'Silent' ? [FROM_LAST_REPORT, rest.message].filter(Boolean).join(' ') : rest.message;
      return { ...rest, message, resource: { kind, namespace: namespace || undefined, name }, clusters: [cluster] };
    }),
  );
  return [...held, ...reported];
}

export function deletionRows(context: ListingContext): ListRow[] {
  return pendingDeletions(context)
    .filter(({ clusters }) => context.cluster === undefined || clusters.includes(context.cluster))
    .map(({ resource, clusters, ...status }) => ({
      view: {
        apiVersion: API_VERSIONS.gitmada,
        kind: 'PendingDeletion',
        metadata: { name: resource.name, namespace: resource.namespace },
        spec: { resource, clusters },
        status,
      },
      cells: {
        CLUSTERS: clusters.length > 4 ? `${clusters.length} clusters` : clusters.join(),
        RESOURCE: describeResource(resource),
        REASON: status.reason,
        AGE: status.since ? formatAge(context.now - Date.parse(status.since)) : '',
        FINALIZERS: status.finalizers?.join() ?? '',
        MESSAGE: status.message ?? '',
      },
      wide: {},
    }));
}
