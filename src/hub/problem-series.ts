// The series of `gitmada_hub_problems`, by which Alertmanager can route a page to the team and the site.
import { identityOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { groupBy, sum } from '../base/collections.js';
import { compareText } from '../base/json.js';
import type { Sample } from '../runtime/metrics.js';
import { type StatusGroup, isProblem, outagesFirst } from '../status/progress/placement-status.js';
import type { ResourceStatus } from '../status/progress/resource-status.js';

export const PROBLEM_LABELS = ['namespace', 'cluster', 'state', 'impact'];
export const MAX_PROBLEM_SERIES = 2000;
/** Stands for the clusters or namespaces that the limit leaves no series for. No real name has parentheses. */
export const OTHER = '(other)';
/** Leaves room for at least as many series that name a cluster. */
const MAX_NAMESPACE_SERIES = 900;

/** The problems with one state and impact in one namespace. */
interface Bucket extends Pick<StatusGroup, 'state' | 'impact'> {
  readonly namespace: string;
  readonly groups: readonly StatusGroup[];
  readonly total: number;
}

/**
 * One series for each namespace, cluster, state and impact that has a problem. Over the limit, clusters are merged
 * first, so that a page still reaches its team, and outages are merged last. The sum is the same in any case.
 */
export function problemSeries(statuses: readonly ResourceStatus[]): Sample[] {
  const problems = statuses.flatMap(({ key, groups }) =>
    groups.filter(isCounted).map((group) => ({ ...group, namespace: identityOf(key).namespace })),
  );
  const all = bucketsOf(problems).sort(
    (a, b) => outagesFirst(a, b) || compareText(a.namespace, b.namespace) || compareText(idOf(a), idOf(b)),
  );
  const named = all.length > MAX_PROBLEM_SERIES ? all.slice(0, MAX_NAMESPACE_SERIES) : all;
  const unnamed = bucketsOf(
    all.slice(named.length).flatMap(({ groups }) => groups.map((group) => ({ ...group, namespace: OTHER }))),
  );
  let room = MAX_PROBLEM_SERIES - named.length - unnamed.length;
  const series = named.flatMap((bucket) => {
    const counts = countsByCluster(bucket, room + 1);
    if (!counts) return [sampleOf(bucket, OTHER, bucket.total)];
    room -= counts.size - 1;
    return [...counts].map(([cluster, count]) => sampleOf(bucket, cluster, count));
  });
  return [...series, ...unnamed.map((bucket) => sampleOf(bucket, OTHER, bucket.total))];
}

/** A silent cluster and a refused work branch have metrics of their own, and are not the problem of each namespace. */
const isCounted = (group: StatusGroup): boolean =>
  isProblem(group) && group.state !== 'Silent' && group.reason !== 'WorkRefused';

const idOf = ({ namespace, state, impact }: Omit<Bucket, 'groups' | 'total'>): string =>
  `${namespace} ${state} ${impact}`;

function bucketsOf(problems: readonly (StatusGroup & { readonly namespace: string })[]): Bucket[] {
  return [...groupBy(problems, idOf).values()].flatMap((groups) =>
    groups.slice(0, 1).map(({ namespace, state, impact }) => ({
      namespace,
      state,
      impact,
      groups,
      total: sum(groups.map(({ clusters }) => clusters.size || 1)),
    })),
  );
}

/** Undefined if there are more than `limit` clusters. A resource that no cluster can take counts for the cluster ''. */
function countsByCluster({ groups }: Bucket, limit: number): Map<string, number> | undefined {
  const counts = new Map<string, number>();
  for (const [clusters, alike] of groupBy(groups, (group) => group.clusters)) {
    if (clusters.size > limit) return undefined;
    for (const name of clusters === ClusterSet.EMPTY ? [''] : clusters.names)
      counts.set(name, (counts.get(name) ?? 0) + alike.length);
    if (counts.size > limit) return undefined;
  }
  return counts;
}

const sampleOf = ({ namespace, state, impact }: Bucket, cluster: string, count: number): Sample => [
  { namespace, cluster, state, impact: impact ?? '' },
  count,
];
