import { matchesAffinity } from '../../api/source/affinity.js';
import type { Chart, ClusterValues } from '../../api/source/chart.js';
import type { Cluster } from '../../api/source/cluster.js';
import { neededFor, substituteVariables, variableOf, variablesIn } from '../../api/source/override-variables.js';
import type { ClusterAffinity } from '../../api/source/policy.js';
import { groupBy } from '../../base/collections.js';
import { type JsonObject, compareText, isObject, objectAt } from '../../base/json.js';

/** What a group of clusters gets of a Chart. */
export interface ValueSet {
  /** The Chart, with this group's version. */
  readonly chart: Chart;
  readonly values: JsonObject;
  readonly clusters: readonly Cluster[];
  readonly targetCluster?: ClusterAffinity;
  /** Why the Chart cannot be rendered for these clusters. It matters only if the Chart is placed there. */
  readonly problem?: string;
}

/**
 * Groups the clusters by the `valuesByCluster` entries that they match and by their variables, and merges each group's
 * values. The group that matches no entry comes first, because the scheduler looks only at an object's first variant,
 * and should see the one rendered from the Chart's own `values`.
 */
export function valueSetsOf(chart: Chart, scope: ClusterAffinity | undefined, all: readonly Cluster[]): ValueSet[] {
  const { values, valuesByCluster } = chart;
  const inScope = all.filter((cluster) => !scope || matchesAffinity(scope, cluster));
  if (valuesByCluster.length === 0) return substituted({ chart, values, clusters: inScope, targetCluster: scope });
  const entriesOf = (cluster: Cluster): ClusterValues[] =>
    valuesByCluster.filter(({ targetCluster }) => matchesAffinity(targetCluster, cluster));
  const alike = groupBy(inScope, (cluster) =>
    entriesOf(cluster)
      .map((entry) => String(valuesByCluster.indexOf(entry)).padStart(6))
      .join(),
  );
  return [...alike]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([, clusters]) => {
      const entries = entriesOf(clusters[0] as Cluster);
      // Describe the group by a selector and not by its members' names, so that the variant does not change when a
      // cluster joins the group.
      const affinity = entries.at(-1)?.targetCluster ?? scope ?? {};
      const own = new Set(clusters);
      const others = all.filter((cluster) => !own.has(cluster) && matchesAffinity(affinity, cluster));
      const version = entries.findLast((entry) => entry.version !== undefined)?.version;
      return substituted({
        chart: version === undefined ? chart : { ...chart, origin: { ...chart.origin, version } },
        values: entries.reduce((merged, entry) => mergeValues(merged, entry.values), values),
        clusters,
        targetCluster: {
          ...affinity,
          exclude: [...(affinity.exclude ?? []), ...others.map(({ name }) => name).sort()],
        },
      });
    });
}

/** Splits a group by the values of its `${cluster.…}` variables, and fills them in. */
function substituted(set: ValueSet): ValueSet[] {
  if (!set.chart.substitute) return [set];
  const variables = variablesIn(set.values).sort();
  // Even without a variable, `$${` becomes `${`.
  if (variables.length === 0) return [{ ...set, values: substituteVariables(set.values, () => '') }];
  const missingOn = (cluster: Cluster): string | undefined =>
    variables.find((variable) => variableOf(cluster, variable) === undefined);
  const alike = groupBy(set.clusters, (cluster) => {
    const missing = missingOn(cluster);
    return missing === undefined
      ? `filled ${JSON.stringify(variables.map((variable) => variableOf(cluster, variable)))}`
      : `missing ${missing}`;
  });
  return [...alike]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, clusters]) => {
      const first = clusters[0] as Cluster;
      const group = { ...set, clusters, targetCluster: { clusterNames: clusters.map(({ name }) => name).sort() } };
      const missing = missingOn(first);
      if (missing === undefined)
        return { ...group, values: substituteVariables(set.values, (variable) => variableOf(first, variable) ?? '') };
      const problem = `\${cluster.${missing}} in the values of Chart ${set.chart.namespace}/${set.chart.name} has no value. Give the Cluster ${neededFor(missing)}, or give it other values in valuesByCluster`;
      return { ...group, problem };
    });
}

/**
 * Merges values as Helm merges values files: mappings merge, and anything else replaces. A null is kept, because it
 * tells Helm to remove the chart's default.
 */
export function mergeValues(base: JsonObject, over: JsonObject): JsonObject {
  const merged = Object.entries(over).map(([key, value]) => {
    const under = objectAt(base, key);
    return [key, under && isObject(value) ? mergeValues(under, value) : value] as const;
  });
  return { ...base, ...Object.fromEntries(merged) };
}
