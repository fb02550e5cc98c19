import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { DeletionApproval } from '../../api/source/source.js';
import { digest } from '../../base/json.js';

/** What the approvals that the hub sees for the first time grant. */
export interface Grants {
  readonly resources: ReadonlySet<ResourceKey>;
  readonly clusters: ClusterSet;
  readonly keepWorkloads: ClusterSet;
  readonly forget: ClusterSet;
  /** To be remembered, so that none of this is granted again. */
  readonly spent: readonly string[];
}

/** Each entry is spent on its own, so adding a line to an old approval does not bring its other lines back to life. */
export function newGrants(approvals: readonly DeletionApproval[], spent: ReadonlySet<string>): Grants {
  const unspent = <Entry extends object>(entries: Entry[]): (Entry & { id: string })[] =>
    entries
      .map((entry) => ({ ...entry, id: digest(entry) }))
      .filter(({ id }) => /* mutant: unspent-approval */ !spent.has(id));
  const resources = unspent(
    approvals.flatMap(({ name, spec }) => (spec.resources ?? []).map((ref) => ({ approval: name, key: keyOf(ref) }))),
  );
  const clusters = unspent(
    approvals.flatMap(({ name, spec: { clusters = [], keepWorkloads = false, forget = false } }) =>
      clusters.map((cluster) => ({ approval: name, cluster, keepWorkloads, forget })),
    ),
  );
  const named = (entries: typeof clusters): ClusterSet => ClusterSet.of(entries.map(({ cluster }) => cluster));
  return {
    resources: new Set(resources.map(({ key }) => key)),
    clusters: named(clusters),
    keepWorkloads: named(clusters.filter(({ keepWorkloads }) => keepWorkloads)),
    forget: named(clusters.filter(({ forget }) => forget)),
    spent: [...resources, ...clusters].map(({ id }) => id),
  };
}
