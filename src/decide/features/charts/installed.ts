import { type Manifest, type ResourceKey, keyOfManifest } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { chartOf, isHelmHook, isHookRun, recordNameOf } from '../../../api/source/chart.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { primaryManifest, workManifest } from '../../model/manifests.js';
import { sharedOn } from './users.js';

/**
 * By Chart: the clusters that have one of its ordinary resources. What goes out before the hooks does not count:
 * Namespaces, CRDs, objects that are hooks as well, and objects that are shared with another Chart or a file.
 */
export function installedCharts(bindings: Ledger['bindings'], source: Source): Map<string | undefined, ClusterSet> {
  const hooks = [...source.templates.values()].flatMap(({ variants }) => variants.flatMap((each) => each.hooks ?? []));
  const early = new Set([...new Set(hooks)].map(({ manifest }) => `${chartOf(manifest)} ${keyOfManifest(manifest)}`));
  const works = [...bindings].flatMap(([key, binding]) =>
    binding.everywhere || binding.resource.kind === 'CustomResourceDefinition'
      ? []
      : binding.released
          .filter((group) => isOrdinary(workManifest(group)))
          .map((group) => ({
            key,
            chart: chartOf(workManifest(group)),
            clusters: group.clusters.minus(sharedOn(binding)),
          }))
          .filter(({ chart }) => !early.has(`${chart} ${key}`)),
  );
  const byChart = [...groupBy(works, ({ chart }) => chart)].flatMap(([chart, own]) => {
    const keys = own.map(({ key }) => key);
    return { chart: successorOf(chart, keys, source) ?? chart, clusters: clustersOf(own) };
  });
  return new Map([...groupBy(byChart, ({ chart }) => chart)].map(([chart, alike]) => [chart, clustersOf(alike)]));
}

/** Whether an object of a Chart is neither a hook nor the Chart's record. */
export function isOrdinary(manifest: Manifest): boolean {
  const name = chartOf(manifest)?.split('/')[1];
  return (
    name !== undefined && manifest.metadata.name !== recordNameOf(name) && !isHookRun(manifest) && !isHelmHook(manifest)
  );
}

/** For a Chart that has left the source: the one that now renders most of its objects, as after a rename. */
function successorOf(chart: string | undefined, keys: readonly ResourceKey[], source: Source): string | undefined {
  if (source.releases?.some((each) => each.chart === chart)) return undefined;
  const heirs = groupBy(new Set(keys), (key) => {
    const template = source.templates.get(key);
    return template && chartOf(primaryManifest(template));
  });
  return [...heirs].find(([, own]) => own.length * 2 > new Set(keys).size)?.[0];
}
