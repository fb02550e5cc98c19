import type { WorkFile } from '../../api/protocol/work.js';
import { SweptCache } from '../../base/collections.js';
import type { VariantCache } from '../render/variant-rendering.js';

/** Work carried from one decision to the next. Every entry is keyed by all that it depends on, so it never changes a result. */
export class DecisionCache {
  /** The Works of Jobs' shares. */
  readonly works = new SweptCache<WorkFile>();
  readonly variants = new SweptCache<VariantCache>();

  sweep(): void {
    this.works.sweep();
    for (const variant of this.variants.used()) variant.sweep();
    this.variants.sweep();
  }
}
