import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { DeletionApproval, Source } from '../../api/source/source.js';
import { digest } from '../../base/json.js';
import type { StageResult } from './stage.js';

/** The deletions that new DeletionApprovals allow. */
export interface Grants {
  /** These resources may be deleted on any cluster. */
  readonly resources: ReadonlySet<ResourceKey>;
  /** Any pending deletion on these clusters may go ahead. */
  readonly clusters: ClusterSet;
  /** Clusters that have left the source and whose objects are to be orphaned. */
  readonly keepWorkloads: ClusterSet;
  /** Clusters that have left the source and whose agents are not to be waited for. */
  readonly forget: ClusterSet;
}

/** The one-time requests in the source that the hub sees for the first time. */
export interface Requests {
  readonly grants: Grants;
  /** The resources that WorkloadRebalancers ask to have scheduled afresh. */
  readonly rebalanced: ReadonlySet<ResourceKey>;
}

/** Reads the new approvals and rebalancers, and records them as spent so that each acts only once. */
export function takeRequests({
  source,
  ledger,
}: {
  source: Source;
  ledger: Pick<Ledger, 'spent'>;
}): StageResult<Requests> & { readonly records: Pick<Ledger, 'spent'> } {
  const { grants, digests } = newGrants(source.approvals, ledger.spent);
  const rebalancers = source.rebalancers.filter((rebalancer) => !ledger.spent.has(rebalancer.digest));
  return {
    value: { grants, rebalanced: new Set(rebalancers.flatMap(({ workloads }) => workloads.map(keyOf))) },
    records: { spent: new Set([...ledger.spent, ...digests, ...rebalancers.map((rebalancer) => rebalancer.digest)]) },
  };
}

/**
 * Collects the approvals' entries that have not been used before, and the digests that will mark them as used (spent).
 * Each resource or cluster is a separate entry, so adding a line to an old approval does not renew its other lines.
 */
function newGrants(
  approvals: readonly DeletionApproval[],
  spent: ReadonlySet<string>,
): { grants: Grants; digests: string[] } {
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
  const grants = {
    resources: new Set(resources.map(({ key }) => key)),
    clusters: named(clusters),
    keepWorkloads: named(clusters.filter(({ keepWorkloads }) => keepWorkloads)),
    forget: named(clusters.filter(({ forget }) => forget)),
  };
  return { grants, digests: [...resources, ...clusters].map(({ id }) => id) };
}
