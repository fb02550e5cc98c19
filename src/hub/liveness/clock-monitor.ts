import type { Clock } from '../../runtime/clock.js';

const JUMP_MS = 60_000;
const STEADY_MS = 5 * 60_000;

/**
 * Detects jumps of the wall clock by comparing it with the monotonic clock. A wall clock that stays steady after a jump
 * has been corrected. One that jumps again was only wrong for a moment, and the ledger's times should not follow it.
 */
export class ClockMonitor {
  #last?: { readonly offset: number; readonly steadyFrom: number };

  constructor(private readonly clock: Pick<Clock, 'now' | 'elapsed'>) {}

  /** Whether the wall clock has kept pace with the monotonic clock for the last five minutes. Call at every step. */
  isSteady(): boolean {
    const elapsed = this.clock.elapsed();
    const offset = this.clock.now() - elapsed;
    const last = this.#last && Math.abs(offset - this.#last.offset) <= JUMP_MS ? this.#last : undefined;
    this.#last = { offset, steadyFrom: last?.steadyFrom ?? elapsed + STEADY_MS };
    return elapsed >= this.#last.steadyFrom;
  }
}
