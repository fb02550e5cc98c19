import { groupBy } from '../base/collections.js';
import { canonicalJson } from '../base/json.js';

/** Says something of each cluster, and joins those of which it says the same. */
export function groupClusters<Said extends object>(
  clusters: readonly string[],
  say: (cluster: string) => Said,
): (Said & { clusters: string[] })[] {
  const each = clusters.map((cluster) => ({ cluster, said: say(cluster) }));
  return [...groupBy(each, ({ said }) => canonicalJson(said)).values()].flatMap((group) =>
    group[0] ? [{ ...group[0].said, clusters: group.map(({ cluster }) => cluster) }] : [],
  );
}
