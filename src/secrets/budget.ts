import type { Seal, Seals } from '../api/protocol/secrets.js';
import { ensure, sum } from '../base/collections.js';
import { MAX_WORKS_BYTES } from '../decide/render/size-budget.js';
import type { Clock } from '../runtime/clock.js';
import { bytesOf } from '../state/work-file.js';
import type { SealRequest } from './plan.js';

/**
 * How much one step of the hub may seal. A seal is one Secret encrypted for one cluster. Writing and pushing a seal
 * takes longer than encrypting it, so count and size are limited as well as time. The limits are low because sealing
 * delays unrelated edits: an edit may wait for the step that is running, and then for the step that handles it.
 * `totalBytes` is not per step, but limits all seals in the ledger together.
 */
export const SEALING_BUDGET = { ms: 1000, seals: 2000, bytes: 8 * 2 ** 20, totalBytes: MAX_WORKS_BYTES };

/** Caches the total size of each Secret's seals. The maps are reused from ledger to ledger while unchanged. */
const sizes = new WeakMap<ReadonlyMap<string, Seal>, number>();

const sizeOf = (seal: Seal | undefined): number => (seal ? bytesOf(seal.file) : 0);

/** Tracks what one step has spent on sealing. Without a clock, as in `hub --once`, only `totalBytes` applies. */
export class SealingBudget {
  /** The time limit starts at the first seal. Otherwise a hub that is slow to plan would make one seal per step. */
  #deadline?: number;
  #seals = 0;
  #bytes = 0;
  #totalBytes: number;

  constructor(
    private readonly clock: Clock | undefined,
    existing: Seals = new Map(),
  ) {
    const sizeOfAll = (sealed: ReadonlyMap<string, Seal>): number =>
      ensure(sizes, sealed, () => sum([...sealed.values()].map(sizeOf)));
    this.#totalBytes = sum([...existing.values()].map(sizeOfAll));
  }

  /** Always false before the first seal, so that every step makes progress. */
  get isSpent(): boolean {
    if (!this.clock || this.#deadline === undefined) return false;
    const { seals, bytes } = SEALING_BUDGET;
    return this.#seals >= seals || this.#bytes >= bytes || this.clock.elapsed() >= this.#deadline;
  }

  /**
   * Whether the ledger's seals are still below `totalBytes`. `decide` applies the same limit when it renders a Secret,
   * but that misses Secrets that were delivered in plaintext and only later need sealing.
   */
  hasRoomFor({ oldSeal }: SealRequest): boolean {
    return this.#totalBytes - sizeOf(oldSeal) < SEALING_BUDGET.totalBytes;
  }

  spend(made: Seal, oldSeal: Seal | undefined): void {
    this.#deadline ??= (this.clock?.elapsed() ?? 0) + SEALING_BUDGET.ms;
    this.#seals++;
    this.#bytes += sizeOf(made);
    this.#totalBytes += sizeOf(made) - sizeOf(oldSeal);
  }
}
