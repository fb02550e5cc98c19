import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Template, Variant } from '../../api/source/source.js';
import { servesVersion } from '../../kinds/definitions.js';
import type { Filter } from '../../scheduler/filters.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import { primaryManifest } from '../model/manifests.js';
import type { ResourcePlacement } from '../model/placement.js';

/** The clusters for which a template has a variant. */
export function clustersWithVariant({ variants }: Template, fleet: FleetView): ClusterSet {
  return ClusterSet.union(variants.map(({ targetCluster }) => fleet.matching(targetCluster)));
}

/**
 * What a template itself requires of a cluster. `definitions` are the placements of its CRD in the source.
 */
export function templateFilters(
  template: Template,
  definitions: readonly ResourcePlacement[],
  fleet: FleetView,
): Filter[] {
  const { apiVersion, kind } = primaryManifest(template);
  const serving = (version: string): ClusterSet => {
    const defining = definitions.filter((each) => servesVersion(primaryManifest(each.template), version));
    const gettingDefinition = clustersOf(defining.flatMap(({ schedule }) => schedule?.assignments ?? []));
    return ClusterSet.union([fleet.serving(version, kind), gettingDefinition]);
  };
  // A chart may give each cluster the version of a kind that the cluster serves.
  const isUniform = template.variants.every(({ manifest }) => manifest.apiVersion === apiVersion);
  const servingOwn = ({ manifest, targetCluster }: Variant): ClusterSet =>
    serving(manifest.apiVersion).intersect(fleet.matching(targetCluster));
  return [
    {
      reason: 'NoVariant',
      message: 'matches no overlay or valuesByCluster entry of this resource',
      passing: clustersWithVariant(template, fleet),
    },
    {
      reason: 'APIEnablement',
      message: `does not serve ${kind} in ${apiVersion}`,
      passing: isUniform ? serving(apiVersion) : ClusterSet.union(template.variants.map(servingOwn)),
      newOnly: true,
    },
  ];
}
