import { backoff, jitter } from './backoff.js';
import type { Clock } from './clock.js';
import type { Trigger } from './trigger.js';

export interface PollOptions {
  readonly intervalMs: number;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Lets others cut the wait between two steps short. */
  readonly trigger?: Trigger;
  /** Bounds the wait after a failure, for a step that others expect in time. */
  readonly longestRetryMs?: () => number;
  /** Called for each failed step. If it throws, the loop ends with that error. */
  readonly onError: (error: unknown, retryInMs: number) => void;
}

/** Failures slow a loop to 16 intervals, but to no more than this unless the interval itself is longer. */
const LONGEST_BACKOFF_MS = 120_000;
const LONGEST_JITTER = jitter(1, { random: () => 1 });

/** Runs `step` until the signal aborts. A step may return a number of milliseconds to be run again sooner. */
export async function poll(step: () => Promise<number | void>, options: PollOptions): Promise<void> {
  const { intervalMs, clock, signal, trigger, longestRetryMs, onError } = options;
  const maxMs = Math.max(intervalMs, Math.min(16 * intervalMs, LONGEST_BACKOFF_MS));
  let failures = 0;
  while (!signal.aborted) {
    let waitMs: number;
    try {
      waitMs = Math.min((await step()) ?? Infinity, jitter(intervalMs, clock));
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      // Scaled so that the jitter stays within the bound, and still keeps a fleet from retrying together.
      const boundMs = (longestRetryMs?.() ?? Infinity) / LONGEST_JITTER;
      waitMs = jitter(Math.min(boundMs, backoff(++failures, intervalMs, maxMs)), clock);
      onError(error, Math.round(waitMs));
    }
    await (trigger ? trigger.wait(waitMs, signal) : clock.sleep(Math.max(0, waitMs), signal));
  }
}
