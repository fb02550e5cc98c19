import { matchesAffinity } from '../../api/source/affinity.js';
import type { Chart } from '../../api/source/chart.js';
import type { Cluster } from '../../api/source/cluster.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import { groupBy } from '../../base/collections.js';
import { type JsonObject, compareText, isObject, objectAt } from '../../base/json.js';

export interface ValueSet {
  readonly values: JsonObject;
  readonly targetCluster?: ClusterAffinity;
}

/**
 * Groups the clusters by the `valuesByCluster` entries that they match, and merges each group's values. The group that
 * matches no entry comes first, because the scheduler looks only at an object's first variant, and should see the one
 * rendered from the Chart's own `values`.
 */
export function valueSetsOf(
  { values, valuesByCluster }: Chart,
  scope: ClusterAffinity | undefined,
  clusters: readonly Cluster[],
): ValueSet[] {
  if (valuesByCluster.length === 0) return [{ values, targetCluster: scope }];
  const entriesOf = (cluster: Cluster): Chart['valuesByCluster'] =>
    valuesByCluster.filter(({ targetCluster }) => matchesAffinity(targetCluster, cluster));
  const alike = groupBy(
    clusters.filter((cluster) => !scope || matchesAffinity(scope, cluster)),
    (cluster) =>
      entriesOf(cluster)
        .map((entry) => String(valuesByCluster.indexOf(entry)).padStart(6))
        .join(),
  );
  return [...alike]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, members]) => {
      const entries = entriesOf(members[0] as Cluster);
      // Describe the group by a selector and not by its members' names, so that the variant does not change when a
      // cluster joins the group.
      const affinity = entries.at(-1)?.targetCluster ?? scope ?? {};
      const own = new Set(members);
      const others = clusters.filter((cluster) => !own.has(cluster) && matchesAffinity(affinity, cluster));
      return {
        values: entries.reduce((merged, entry) => merge(merged, entry.values), values),
        targetCluster: {
          ...affinity,
          exclude: [...(affinity.exclude ?? []), ...others.map(({ name }) => name).sort()],
        },
      };
    });
}

/**
 * Merges values as Helm merges values files: mappings merge, and anything else replaces. A null is kept, because it
 * tells Helm to remove the chart's default.
 */
function merge(base: JsonObject, over: JsonObject): JsonObject {
  const merged = Object.entries(over).map(([key, value]) => {
    const under = objectAt(base, key);
    return [key, under && isObject(value) ? merge(under, value) : value] as const;
  });
  return { ...base, ...Object.fromEntries(merged) };
}
