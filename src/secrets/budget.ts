import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Seal, Seals } from '../api/protocol/secrets.js';
import { ensure, groupBy, sum } from '../base/collections.js';
import { secretsUsedBy } from '../decide/gates/sealing.js';
import { MAX_WORKS_BYTES } from '../decide/render/size-budget.js';
import type { Interpreter } from '../kinds/interpreter.js';
import type { Clock } from '../runtime/clock.js';
import { bytesOf } from '../state/work-file.js';
import type { SealRequest } from './plan.js';

/**
 * Writing and pushing a seal takes longer than making it, so a step's are bounded in number and size beside the time.
 * An edit may wait for two steps: the one that is under way, and its own.
 */
export const SEALING_BUDGET = { ms: 1000, seals: 2000, bytes: 8 * 2 ** 20, totalBytes: MAX_WORKS_BYTES };

const sizes = new WeakMap<ReadonlyMap<string, Seal>, number>();

const sizeOf = (seal: Seal | undefined): number => (seal ? bytesOf(seal.file) : 0);

/** What one step may still spend on sealing. Without a clock, only the size of all seals together is limited. */
export class SealingBudget {
  /** Counted from the first seal, or a hub that is slow to list its work would make only one at each step. */
  #until?: number;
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

  /** Never before the first seal, so that every step makes progress. */
  get isSpent(): boolean {
    if (!this.clock || this.#until === undefined) return false;
    const { seals, bytes } = SEALING_BUDGET;
    return this.#seals >= seals || this.#bytes >= bytes || this.clock.elapsed() >= this.#until;
  }

  /** Placement keeps to the same limit, but not for Secrets that were out before they had to be sealed. */
  hasRoomFor({ old }: SealRequest): boolean {
    return this.#totalBytes - sizeOf(old) < SEALING_BUDGET.totalBytes;
  }

  spend(made: Seal, old: Seal | undefined): void {
    this.#until ??= (this.clock?.elapsed() ?? 0) + SEALING_BUDGET.ms;
    this.#seals++;
    this.#bytes += sizeOf(made);
    this.#totalBytes += sizeOf(made) - sizeOf(old);
  }
}

/**
 * First what a workload that is failing over uses, then changes that have only just come, and then those that wait from
 * an earlier step. Last come the Secrets that their clusters already have, in the clear or under an old key.
 */
export function byPriority(
  orders: readonly SealRequest[],
  { before, decided, interpreter }: { before: Ledger; decided: Ledger; interpreter: Interpreter },
): SealRequest[] {
  if (orders.length === 0) return [];
  const failingOver = new Set<ResourceKey>(
    [...decided.bindings.values()]
      .filter(({ evictions, move }) => evictions ?? move)
      .flatMap(({ released }) => released.flatMap(({ work }) => secretsUsedBy(work, interpreter))),
  );
  const rankOf = ({ secret, work, was }: SealRequest): number => {
    if (was?.id === work.id) return 3;
    if (failingOver.has(secret)) return 0;
    return before.bindings.get(secret)?.waits.some(({ gate }) => gate === 'Sealing') ? 2 : 1;
  };
  return [...groupBy(orders, rankOf)].sort(([a], [b]) => a - b).flatMap(([, alike]) => alike);
}
