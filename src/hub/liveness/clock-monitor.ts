import type { Clock } from '../../runtime/clock.js';

const JUMP_MS = 60_000;
const STEADY_MS = 5 * 60_000;

/** Tells a time of day that has been corrected from one that is wrong for a moment. */
export class ClockMonitor {
  #last?: { readonly offset: number; readonly steadyFrom: number };

  constructor(private readonly clock: Pick<Clock, 'now' | 'elapsed'>) {}

  /** Whether the time of day has kept pace with the time that has passed, for the last few minutes. */
  isSteady(): boolean {
    const elapsed = this.clock.elapsed();
    const offset = this.clock.now() - elapsed;
    const last = this.#last && Math.abs(offset - this.#last.offset) <= JUMP_MS ? this.#last : undefined;
    this.#last = { offset, steadyFrom: last?.steadyFrom ?? elapsed + STEADY_MS };
    return elapsed >= this.#last.steadyFrom;
  }
}
