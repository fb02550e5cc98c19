import { type Clock, WAKE_UP } from './clock.js';

/**
 * Wakes one waiting loop early. Any number of `fire` calls, during a wait or while the loop is busy, lead to exactly
 * one more iteration.
 */
export class Trigger {
  /** The shortest delay requested since the last wait ended. Infinity if the trigger has not fired. */
  #minDelayMs = Infinity;
  #interrupt?: () => void;

  constructor(private readonly clock: Clock) {}

  /**
   * Ends the current wait, or else the next one, once that wait has lasted `minDelayMs`. The delay rate-limits the
   * loop, so that a stream of webhooks cannot make it spin.
   */
  fire(minDelayMs = 0): void {
    if (minDelayMs >= this.#minDelayMs) return;
    this.#minDelayMs = minDelayMs;
    this.#interrupt?.();
  }

  /** Resolves after `ms`, or earlier if the trigger fires or the signal aborts. Never rejects. */
  async wait(ms: number, signal: AbortSignal): Promise<void> {
    const start = this.clock.elapsed();
    let remainingMs = Math.min(ms, this.#minDelayMs);
    while (remainingMs > 0 && !signal.aborted) {
      const sleeping = new AbortController();
      const interrupt = (this.#interrupt = (): void => sleeping.abort(WAKE_UP));
      signal.addEventListener('abort', interrupt);
      await this.clock.sleep(remainingMs, sleeping.signal);
      signal.removeEventListener('abort', interrupt);
      if (!sleeping.signal.aborted) break;
      remainingMs = Math.min(ms, this.#minDelayMs) - (this.clock.elapsed() - start);
    }
    this.#interrupt = undefined;
    this.#minDelayMs = Infinity;
  }
}
