import { backoff, jitter } from './backoff.js';
import type { Clock } from './clock.js';
import type { Trigger } from './trigger.js';

export interface PollOptions {
  readonly intervalMs: number;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Firing this ends the wait between two steps early. */
  readonly trigger?: Trigger;
  /** Caps the backoff after a failure, for steps with a deadline, such as sending a heartbeat. */
  readonly longestRetryMs?: () => number;
  /** Replaces the backoff after a failure, unless it returns undefined. */
  readonly retryMs?: (failures: number, error: unknown) => number | undefined;
  /** Called after each failed step. If this callback throws, the loop ends with that error. */
  readonly onError: (error: unknown, retryInMs: number) => void;
}

/** The backoff grows to 16 intervals or to this limit, whichever is less, but is never shorter than one interval. */
const LONGEST_BACKOFF_MS = 120_000;
const LONGEST_JITTER = jitter(1, { random: () => 1 });

/**
 * Runs `step` every interval until the signal aborts. A step may return a delay in milliseconds to be run again sooner.
 */
export async function poll(step: () => Promise<number | void>, options: PollOptions): Promise<void> {
  const { intervalMs, clock, signal, trigger, longestRetryMs, retryMs, onError } = options;
  const maxMs = Math.max(intervalMs, Math.min(16 * intervalMs, LONGEST_BACKOFF_MS));
  let failures = 0;
  while (!signal.aborted) {
    let waitMs: number;
    try {
      waitMs = Math.min((await step()) ?? Infinity, jitter(intervalMs, clock));
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      // Lower the cap by the largest jitter. The delay then stays under the cap, and agents still retry at different
      // times.
      const boundMs = (longestRetryMs?.() ?? Infinity) / LONGEST_JITTER;
      failures++;
      waitMs = retryMs?.(failures, error) ?? jitter(Math.min(boundMs, backoff(failures, intervalMs, maxMs)), clock);
      onError(error, Math.round(waitMs));
    }
    await (trigger ? trigger.wait(waitMs, signal) : clock.sleep(Math.max(0, waitMs), signal));
  }
}
