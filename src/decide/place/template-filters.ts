import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Template } from '../../api/source/source.js';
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
  const serving = definitions.filter((each) => servesVersion(primaryManifest(each.template), apiVersion));
  const gettingDefinition = clustersOf(serving.flatMap(({ schedule }) => schedule?.assignments ?? []));
  return [
    {
      reason: 'NoVariant',
      message: 'matches no overlay or valuesByCluster entry of this resource',
      passing: clustersWithVariant(template, fleet),
    },
    {
      reason: 'APIEnablement',
      message: `does not serve ${kind} in ${apiVersion}`,
      passing: ClusterSet.union([fleet.serving(apiVersion, kind), gettingDefinition]),
      newOnly: true,
    },
  ];
}
