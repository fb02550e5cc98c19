import { concatenated } from '../api/collections.js';
import type { Assignment, Claim } from '../api/ledger.js';
import { strategyOf } from '../placement/divide.js';
import type { Draft, PlacementContext, Rendered } from './draft.js';
import { type WorkOptions, renderVariant } from './variant-rendering.js';

/** With several claims, as a dependency has from those that need it, any one of them can switch an option on. */
export function optionsOf(claims: readonly (Claim | undefined)[]): WorkOptions {
  return {
    conflictResolution: claims.some((claim) => claim?.spec.conflictResolution === 'Overwrite') ? 'Overwrite' : 'Abort',
    preserveOnDeletion: claims.some((claim) => claim?.spec.preserveResourcesOnDeletion),
  };
}

/** Makes one Work for each distinct outcome among the assigned clusters. A failure is confined to the clusters that it concerns. */
export function render(
  draft: Draft,
  assignments: readonly Assignment[],
  options: WorkOptions,
  context: PlacementContext,
): readonly Rendered[] {
  const divided = draft.claim !== undefined && strategyOf(draft.claim.spec.placement) !== 'Duplicated';
  const parts: (readonly Rendered[])[] = [];
  for (const { clusters, replicas } of assignments) {
    for (const variant of draft.template.variants) {
      const covered = clusters.intersect(context.fleet.matching(variant.targetCluster));
      if (covered.size > 0)
        parts.push(renderVariant({ draft, variant, clusters: covered, replicas, divided, options }, context));
    }
  }
  // A lone part is the very list of the last decision, by which later steps know that it has not changed.
  return parts.length === 1 && parts[0] ? parts[0] : concatenated(parts, (part) => part);
}
