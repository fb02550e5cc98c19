import type { Clock } from '../../runtime/clock.js';

const JUMP_MS = 60_000;
const STEADY_MS = 5 * 60_000;

/**
 * Detects jumps of the wall clock by comparing it with the monotonic clock. If the wall clock stays steady after a
 * jump, the new time is taken to be right. If it soon jumps again, it was only wrong for a moment, and the deadlines
 * and schedules in the ledger should not follow it.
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
