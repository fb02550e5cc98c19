import { groupBy } from '../base/collections.js';
import { canonicalJson } from '../base/json.js';

/** Calls `describe` for each cluster, and merges the clusters whose descriptions are equal. */
export function groupClusters<Description extends object>(
  clusters: readonly string[],
  describe: (cluster: string) => Description,
): (Description & { clusters: string[] })[] {
  const each = clusters.map((cluster) => ({ cluster, description: describe(cluster) }));
  return [...groupBy(each, ({ description }) => canonicalJson(description)).values()].flatMap((group) =>
    group[0] ? [{ ...group[0].description, clusters: group.map(({ cluster }) => cluster) }] : [],
  );
}
