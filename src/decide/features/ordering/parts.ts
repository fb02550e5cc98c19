// Overlays, overrides and Charts can give a resource other annotations on other clusters. A part is one resource on
// the clusters that agree on those.
import { CLI_UTILS_DEPENDS_ON, SYNC_WAVE } from '../../../api/kubernetes/depends-on.js';
import { ARGO_HOOK } from '../../../api/kubernetes/foreign-hooks.js';
import type { Manifest, ResourceKey } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { ReleasedGroup, Wait } from '../../../api/ledger/ledger.js';
import type { Template, Variant } from '../../../api/source/source.js';
import { unitOf } from '../../../api/source/unit.js';
import { groupBy } from '../../../base/collections.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import { cachedPerObject } from '../../model/derived.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import { workManifest } from '../../model/manifests.js';
import { renderWaits } from '../../model/render-errors.js';
import { jobStartWaits } from '../jobs/waits.js';

export interface Part {
  readonly key: ResourceKey;
  /** Where the resource is to be, whether or not it has a Work there yet. Empty if it is placed nowhere. */
  readonly clusters: ClusterSet;
  /** The distinct manifests of those clusters. They agree on the annotations that give an order. */
  readonly manifests: readonly [Manifest, ...Manifest[]];
  /** Absent for a resource that stays as it is while its Chart cannot be rendered. */
  readonly variant?: Variant;
}

const ORDERING: readonly string[] = [ANNOTATIONS.dependsOn, CLI_UTILS_DEPENDS_ON, SYNC_WAVE, ARGO_HOOK];

const isAnnotated = ({ metadata: { annotations } }: Manifest): boolean =>
  annotations !== undefined && ORDERING.some((key) => annotations[key] !== undefined);

const anyWorkAnnotated = cachedPerObject((wanted: readonly ReleasedGroup[]) =>
  wanted.some((group) => isAnnotated(workManifest(group))),
);

export function asksForOrder({ wanted }: DesiredBinding, template: Template | undefined): boolean {
  if (wanted.length > 0) return anyWorkAnnotated(wanted);
  return template?.variants.some(({ manifest }) => isAnnotated(manifest)) ?? false;
}

/** The waits of clusters that are due a new Work, and for which placement could make none. */
export function stallsOf({ binding }: Pick<DesiredBinding, 'binding'>): Wait[] {
  return binding.waits.filter((wait) => renderWaits.matches(wait) || jobStartWaits.matches(wait));
}

const alikeWorksOf = cachedPerObject((wanted: readonly ReleasedGroup[]) => {
  const annotationsOf = (group: ReleasedGroup): string => {
    const { annotations = {} } = workManifest(group).metadata;
    return JSON.stringify([...ORDERING, ANNOTATIONS.chart].map((key) => annotations[key]));
  };
  return [...groupBy(wanted, annotationsOf).values()].map((alike) => ({
    clusters: clustersOf(alike),
    manifests: [...new Set(alike.map(workManifest))] as [Manifest, ...Manifest[]],
  }));
});

const variantsByUnit = cachedPerObject((template: Template) => [...groupBy(template.variants, unitOf).values()]);

export function partsOf(resource: DesiredBinding, template: Template | undefined, fleet: FleetView): Part[] {
  const { key, wanted } = resource;
  const works = alikeWorksOf(wanted);
  if (!template) return works.map((each) => ({ ...each, key }));
  const stalled = clustersOf(stallsOf(resource)).minus(clustersOf(works));
  const parts: Part[] = [];
  const add = (part: Part): unknown => part.clusters.size > 0 && parts.push(part);
  const units = variantsByUnit(template);
  // Variants overlap if several Charts share the object. The first one counts.
  let rest = ClusterSet.union([stalled, clustersOf(works)]);
  for (const variants of units) {
    const variant = variants[0] as Variant;
    const matching = (): ClusterSet => ClusterSet.union(variants.map((each) => fleet.matching(each.targetCluster)));
    const scope = units.length === 1 ? rest : rest.intersect(matching());
    if (template.isShared) rest = rest.minus(scope);
    for (const { clusters, manifests } of works) add({ key, variant, manifests, clusters: clusters.intersect(scope) });
    add({ key, variant, manifests: [variant.manifest], clusters: stalled.intersect(scope) });
  }
  const [variant] = template.variants;
  return parts.length > 0 ? parts : [{ key, variant, manifests: [variant.manifest], clusters: ClusterSet.EMPTY }];
}
