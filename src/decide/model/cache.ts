import type { ObjectSize } from '../../api/kubernetes/object-limits.js';
import type { WorkFile } from '../../api/protocol/work.js';
import { SweptCache } from '../../base/collections.js';
import type { Overridden } from '../../overrides/apply.js';
import type { RenderedGroup } from './placement.js';

/** The result of rendering one variant for one set of clusters. */
export interface CachedRendering {
  /** Absent if rendering was abandoned because the Works took too much space. */
  groups?: readonly RenderedGroup[];
  /** The space that the Works need. Without `groups`, this is only a lower bound. */
  bytes: number;
}

/** A manifest after some override rules. Its size and its Work are filled in when they are first needed. */
export type OverrideOutcome = Overridden & { work?: WorkFile; size?: ObjectSize };

/** Everything rendered from one variant of a template, with one replica count and one set of Work options. */
export class VariantCache {
  /** Keyed by the digests of the override rules that were applied. */
  outcomes = new SweptCache<OverrideOutcome>();
  readonly renderings = new SweptCache<CachedRendering>();
  hasRendered = false;

  /**
   * Drops unused entries, but only after something was rendered afresh. A decision that finds everything in
   * `renderings` reads no `outcomes`, so sweeping then would drop them all, though they save work when a cluster joins.
   */
  sweep(): void {
    if (!this.hasRendered) return;
    this.hasRendered = false;
    this.outcomes.sweep();
    this.renderings.sweep();
  }
}

/**
 * Rendering results, kept from one decision to the next for speed. Each key covers all inputs of its entry, so a
 * decision comes out the same with an empty cache.
 */
export class DecisionCache {
  /** Works that are made separately for each cluster, such as the shares of a Job. */
  readonly works = new SweptCache<WorkFile>();
  readonly variants = new SweptCache<VariantCache>();

  /** Drops the entries that the last decision did not use. */
  sweep(): void {
    this.works.sweep();
    for (const variant of this.variants.used()) variant.sweep();
    this.variants.sweep();
  }
}
