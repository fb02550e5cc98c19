import { backoff } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import { ForgeError } from './errors.js';

export interface RetryOptions {
  readonly clock: Clock;
  /** The limit on the total time spent waiting between attempts. */
  readonly maxWaitMs: number;
  readonly signal?: AbortSignal;
  readonly onWait?: (error: ForgeError, ms: number) => void;
}

const ATTEMPTS = 5;

/**
 * Retries `attempt` with backoff. A write whose response was lost may still have happened, so `attempt` must read the
 * current state before it writes.
 */
export async function withRetries<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T> {
  let leftMs = options.maxWaitMs;
  for (let count = 1; ; count++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof ForgeError) || error.retryInMs === undefined) throw error;
      const waitMs = Math.max(error.retryInMs, backoff(count, 1000, 30_000));
      if (count === ATTEMPTS || waitMs > leftMs) throw error;
      leftMs -= waitMs;
      options.onWait?.(error, waitMs);
      await options.clock.sleep(waitMs, options.signal);
      options.signal?.throwIfAborted();
    }
  }
}
