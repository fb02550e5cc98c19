import type { Clock } from '../../runtime/clock.js';

/** A restart of the hub loses one poll. A proxy that cuts idle connections loses every one. */
const LOSSES_TO_SHORTEN = 2;
const SHORTEST_MS = 1000;
/** After this long the limit is doubled, since the proxy may have changed. */
const TRY_LONGER_AFTER_MS = 3_600_000;

/** Finds out for how long a poll can be held before something on the way cuts it as idle. */
export class HoldLimit {
  #limitMs = Infinity;
  #changedAt = 0;
  #losses = 0;

  constructor(private readonly clock: Pick<Clock, 'elapsed'>) {}

  get ms(): number {
    return this.#limitMs;
  }

  /** Call when a poll was answered after its whole hold. */
  survived(): void {
    this.#losses = 0;
    if (this.#limitMs === Infinity || this.clock.elapsed() < this.#changedAt + TRY_LONGER_AFTER_MS) return;
    this.#set(2 * this.#limitMs);
    this.#losses = LOSSES_TO_SHORTEN - 1;
  }

  /** Call when a held poll has failed after `afterMs`, or was never answered. Returns whether the limit has changed. */
  lost(holdMs: number, afterMs: number): boolean {
    if (afterMs < SHORTEST_MS || holdMs <= SHORTEST_MS || ++this.#losses < LOSSES_TO_SHORTEN) return false;
    // An error shows the proxy's limit. Silence shows only that it is below the hold.
    const limitMs = afterMs < holdMs ? 0.9 * afterMs : holdMs / 2;
    this.#set(Math.max(SHORTEST_MS, Math.floor(limitMs / 1000) * 1000));
    return true;
  }

  #set(limitMs: number): void {
    this.#limitMs = limitMs;
    this.#changedAt = this.clock.elapsed();
  }
}
