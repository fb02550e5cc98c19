import { errorAt } from '../../api/diagnostics.js';
import type { Assignment, Claim } from '../../api/ledger/ledger.js';
import { concatenated } from '../../base/collections.js';
import { strategyOf } from '../../scheduler/divide.js';
import type { PlacementContext, RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { MAX_WORKS_BYTES, describeExcess, storedBytes } from './size-budget.js';
import { type WorkOptions, renderVariant } from './variant-rendering.js';

/** With several claims, as a dependency has from those that need it, any one of them can switch an option on. */
export function optionsOf(claims: readonly (Claim | undefined)[]): WorkOptions {
  return {
    conflictResolution: claims.some((claim) => claim?.spec.conflictResolution === 'Overwrite') ? 'Overwrite' : 'Abort',
    preserveOnDeletion: claims.some((claim) => claim?.spec.preserveResourcesOnDeletion),
  };
}

/** Makes one Work for each distinct outcome among the assigned clusters. A failure is confined to the clusters that it concerns. */
export function renderWorks(
  draft: ResourcePlacement,
  assignments: readonly Assignment[],
  options: WorkOptions,
  context: PlacementContext,
): readonly RenderedGroup[] {
  const divided = draft.claim !== undefined && strategyOf(draft.claim.spec.placement) !== 'Duplicated';
  const parts: (readonly RenderedGroup[])[] = [];
  const room = context.sizes?.roomFor(draft.key) ?? MAX_WORKS_BYTES;
  let bytes = 0;
  for (const { clusters, replicas } of assignments) {
    for (const variant of draft.template.variants) {
      const covered = clusters.intersect(context.fleet.matching(variant.targetCluster));
      if (covered.size === 0) continue;
      const order = { draft, variant, clusters: covered, replicas, divided, options, room: room - bytes };
      const part = renderVariant(order, context);
      bytes += part ? storedBytes(draft.resource, part, context.fleet) : Infinity;
      if (!part || bytes > room) return refused(draft, assignments);
      parts.push(part);
    }
  }
  context.sizes?.spend(draft.key, bytes);
  // A lone part is the very list of the last decision, by which later steps know that it has not changed.
  return parts.length === 1 && parts[0] ? parts[0] : concatenated(parts, (part) => part);
}

function refused({ resource, template }: ResourcePlacement, assignments: readonly Assignment[]): RenderedGroup[] {
  const error = errorAt(template.variants[0].location, 'WorksTooLarge', describeExcess(resource));
  return assignments.map(({ clusters, replicas }) => ({ clusters, replicas, error }));
}
