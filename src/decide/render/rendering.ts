import type { Assignment } from '../../api/ledger/ledger.js';
import { concatenated } from '../../base/collections.js';
import { strategyOf } from '../../scheduler/divide.js';
import type { RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { renderError } from '../model/render-errors.js';
import type { RenderContext, WorkOptions } from './context.js';
import { MAX_WORKS_BYTES, describeExcess, storedBytes } from './size-budget.js';
import { renderVariant } from './variant-rendering.js';

/** The parts of a placement that rendering reads. */
export type RenderSubject = Pick<ResourcePlacement, 'key' | 'resource' | 'template' | 'claim' | 'hasWorkPerCluster'>;

/**
 * Makes one Work for each distinct result among the assigned clusters. A failure affects only the clusters it concerns.
 */
export function renderWorks(
  subject: RenderSubject,
  assignments: readonly Assignment[],
  options: WorkOptions,
  context: RenderContext,
): readonly RenderedGroup[] {
  const { key, resource, template, claim } = subject;
  const isDivided = claim !== undefined && strategyOf(claim.spec.placement) !== 'Duplicated';
  const parts: (readonly RenderedGroup[])[] = [];
  const maxBytes = context.sizes?.availableTo(key) ?? MAX_WORKS_BYTES;
  let bytes = 0;
  for (const { clusters: assigned, replicas } of assignments) {
    let rest = assigned;
    for (const variant of template.variants) {
      const clusters = rest.intersect(context.fleet.matching(variant.targetCluster));
      if (clusters.size === 0) continue;
      // Only the variants of a shared template overlap, and the first one then counts.
      if (template.isShared) rest = rest.minus(clusters);
      const request = {
        resource,
        template,
        variant,
        clusters,
        replicas,
        isDivided,
        options,
        maxBytes: maxBytes - bytes,
      };
      const part = renderVariant(request, context);
      bytes += part ? storedBytes(subject, part, context.fleet) : Infinity;
      if (!part || bytes > maxBytes) return tooLarge(subject, assignments);
      parts.push(part);
    }
  }
  context.sizes?.spend(key, bytes);
  // A single part is returned as it came from the cache. Later steps recognize an unchanged list by its identity.
  return parts.length === 1 && parts[0] ? parts[0] : concatenated(parts, (part) => part);
}

function tooLarge(subject: RenderSubject, assignments: readonly Assignment[]): RenderedGroup[] {
  const error = renderError(subject.template.variants[0].location, 'WorksTooLarge', describeExcess(subject));
  return assignments.map(({ clusters, replicas }) => ({ clusters, replicas, error }));
}
