import { GitError } from '../git/errors.js';
import type { Clock } from '../runtime/clock.js';

/** Keeps a caller that asks again and again from waiting for a slow answer more than once. */
export class SoftTimeout<Answer> {
  /** A request that took too long. It is left to run, and has an `outcome` once it has ended. */
  #overdue?: { outcome?: Promise<Answer>; failed?: boolean };

  constructor(
    private readonly limitMs: number,
    private readonly clock: Clock,
  ) {}

  /** Gives undefined if there is no answer in time. One that comes later is given to the next call. */
  async run(request: () => Promise<Answer>): Promise<Answer | undefined> {
    const overdue = this.#overdue;
    if (overdue) {
      // After a late failure the next request is likely to hang too, so it is not waited for at all.
      if (overdue.failed) this.#leave(request());
      else if (overdue.outcome) this.#overdue = undefined;
      return overdue.outcome;
    }
    const pending = request();
    const ended = new AbortController();
    const expiry = this.clock.sleep(this.limitMs, ended.signal).then(() => {
      if (!ended.signal.aborted) this.#leave(pending);
      return undefined;
    });
    return Promise.race([pending, expiry]).finally(() => ended.abort());
  }

  #leave(outcome: Promise<Answer>): void {
    const overdue = (this.#overdue = {});
    outcome.then(
      () => Object.assign(overdue, { outcome }),
      () => Object.assign(overdue, { outcome, failed: true }),
    );
  }
}

/**
 * Keeps a caller from waiting for a repository that hangs on fetches. A late outcome is not passed on, since the next
 * fetch may want other commits. One that is only slow is waited for, or refs that keep moving would never be read.
 */
export class FetchTimeout {
  /** How the last fetch went. */
  #state: 'Quick' | 'Running' | 'Slow' | 'Stalled' = 'Quick';

  constructor(
    private readonly limitMs: number,
    private readonly clock: Clock,
  ) {}

  /** False if the fetch is left to end by itself, or an earlier one still is. */
  async run(fetch: () => Promise<void>): Promise<boolean> {
    const before = this.#state;
    if (before === 'Running') return false;
    const done = this.#run(fetch).then(() => true);
    if (before === 'Slow') return done;
    const ended = new AbortController();
    const expiry = before === 'Stalled' ? Promise.resolve() : this.clock.sleep(this.limitMs, ended.signal);
    return Promise.race([done, expiry.then(() => false)]).finally(() => ended.abort());
  }

  async #run(fetch: () => Promise<void>): Promise<void> {
    const start = this.clock.elapsed();
    let isAnswered = true;
    this.#state = 'Running';
    try {
      await fetch();
    } catch (error) {
      isAnswered = !(error instanceof GitError && error.reason === 'Unreachable');
      throw error;
    } finally {
      const isLate = this.clock.elapsed() - start >= this.limitMs;
      this.#state = !isLate ? 'Quick' : isAnswered ? 'Slow' : 'Stalled';
    }
  }
}
