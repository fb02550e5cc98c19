import type { Ledger } from '../../api/ledger/ledger.js';
import type { PushBudget } from '../../gateway/push-budget.js';
import type { Clock } from '../../runtime/clock.js';

/** Why a person or a failover waits for a decision, so that it may take the last push of the budget. */
export type Urgency = 'Commit' | 'Eviction';

/** Of the 45 s that a failover may take by default, this much is left for the budget after the silence and the push. */
const FAILOVER_WAIT_MS = 10_000;

/** A change of liveness or taints is not urgent in itself, or a few clusters that flap would spend the whole budget. */
export function urgencyOf(before: Ledger | undefined, after: Ledger): Urgency | undefined {
  if (before === after) return undefined;
  if (!before || before.epoch !== after.epoch) return 'Commit';
  if (before.source?.commit !== after.source?.commit || before.refused?.commit !== after.refused?.commit)
    return 'Commit';
  const isEvicting = [...after.bindings.values()].some(({ evictions }) =>
    evictions?.some(({ sequence }) => sequence > before.sequence),
  );
  return isEvicting ? 'Eviction' : undefined;
}

export interface FailoverReserveOptions {
  readonly budget: PushBudget;
  /** How soon the next cluster whose heartbeat is overdue can fall silent. */
  readonly msUntilSilence: () => number;
  readonly clock: Clock;
}

/** Keeps a burst of urgent pushes from spending a small budget, after which a failover would wait for up to a minute. */
export class FailoverReserve {
  #evictedAt = -Infinity;

  constructor(private readonly options: FailoverReserveOptions) {}

  /** How long an urgent decision waits although the budget has a push left. */
  msUntil(urgency: Urgency | undefined): number {
    const { budget, msUntilSilence, clock } = this.options;
    const { left = Infinity, pushesPerMinute = 0 } = budget;
    // Clusters that die together fall silent over a whole period, so their evictions are collected.
    if (urgency === 'Eviction' && left <= pushesPerMinute / 2)
      return Math.max(0, this.#evictedAt + Math.min(FAILOVER_WAIT_MS, 60_000 / pushesPerMinute) - clock.elapsed());
    if (urgency !== 'Commit' || left !== 1) return 0;
    const ms = msUntilSilence() + 1;
    return budget.msUntil('Decision') > ms + FAILOVER_WAIT_MS ? ms : 0;
  }

  noteLanded(urgency: Urgency | undefined): void {
    if (urgency === 'Eviction') this.#evictedAt = this.options.clock.elapsed();
  }
}
