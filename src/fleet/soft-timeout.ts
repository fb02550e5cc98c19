// Timeouts that stop the wait but not the request, so that one hanging repository does not delay every poll of the hub.
import { GitError } from '../git/errors.js';
import type { Clock } from '../runtime/clock.js';
import { TIMED_OUT, waitAtMost } from '../runtime/timeout.js';

/**
 * A timeout for a request that is repeated at every poll. A slow request delays only the poll that started it: later
 * polls return at once until it has ended.
 */
export class SoftTimeout<Result> {
  /** Set while a timed-out request is still running, or its result has not been collected. `result` is set once it ends. */
  #overdue?: { result?: Promise<Result>; hasFailed?: boolean };

  constructor(
    private readonly timeoutMs: number,
    private readonly clock: Clock,
  ) {}

  /**
   * Returns undefined if the request times out. Later calls start no new request while that one runs, and the first call
   * after it has ended gets its result.
   */
  async run(request: () => Promise<Result>): Promise<Result | undefined> {
    const overdue = this.#overdue;
    if (overdue) {
      // After a request that timed out and then failed, the next is likely to hang too, so do not wait for it at all.
      if (overdue.hasFailed) this.#runInBackground(request());
      else if (overdue.result) this.#overdue = undefined;
      return overdue.result;
    }
    const pending = request();
    const result = await waitAtMost(this.timeoutMs, this.clock, pending);
    if (result !== TIMED_OUT) return result;
    this.#runInBackground(pending);
    return undefined;
  }

  #runInBackground(result: Promise<Result>): void {
    const overdue = (this.#overdue = {});
    result.then(
      () => Object.assign(overdue, { result }),
      () => Object.assign(overdue, { result, hasFailed: true }),
    );
  }
}

/**
 * Like SoftTimeout, for fetches, with two differences. A late result is not passed on, because the next fetch may want
 * other commits. And if a fetch was answered late, the next one is awaited with no timeout: otherwise refs that move
 * faster than they can be fetched would never be read.
 */
export class FetchTimeout {
  /** `Slow`: the last fetch was answered after the timeout. `Stalled`: it ran past the timeout and got no answer. */
  #lastFetch: 'Quick' | 'Running' | 'Slow' | 'Stalled' = 'Quick';

  constructor(
    private readonly timeoutMs: number,
    private readonly clock: Clock,
  ) {}

  /** Returns false if this fetch is still running in the background, or was not started because an earlier one is. */
  async run(fetch: () => Promise<void>): Promise<boolean> {
    const lastFetch = this.#lastFetch;
    if (lastFetch === 'Running') return false;
    const done = this.#fetchAndClassify(fetch);
    if (lastFetch === 'Slow') return done.then(() => true);
    if (lastFetch === 'Quick') return (await waitAtMost(this.timeoutMs, this.clock, done)) !== TIMED_OUT;
    // The caller already counts the repository as down, so a failure in the background tells it nothing new.
    done.catch(() => undefined);
    return false;
  }

  async #fetchAndClassify(fetch: () => Promise<void>): Promise<void> {
    const start = this.clock.elapsed();
    let isAnswered = true;
    this.#lastFetch = 'Running';
    try {
      await fetch();
    } catch (error) {
      isAnswered = !(error instanceof GitError && error.reason === 'Unreachable');
      throw error;
    } finally {
      const isLate = this.clock.elapsed() - start >= this.timeoutMs;
      this.#lastFetch = !isLate ? 'Quick' : isAnswered ? 'Slow' : 'Stalled';
    }
  }
}
