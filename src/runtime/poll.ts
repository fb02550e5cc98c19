import { backoff, jitter } from './backoff.js';
import type { Clock } from './clock.js';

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
  const { intervalMs, clock, signal, trigger: alarm, longestRetryMs, onError } = options;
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
    await (alarm ?? clock).sleep(Math.max(0, waitMs), signal);
  }
}

/** Wakes one loop. However often it rings during a step or the rest after it, one more step follows. */
export class Trigger {
  #restMs = Infinity;
  #interrupt?: () => void;

  constructor(private readonly clock: Clock) {}

  /** The loop runs as soon as it has rested this long since its last step, so that no stream of rings can make it spin. */
  fire(restMs: number): void {
    if (restMs >= this.#restMs) return;
    this.#restMs = restMs;
    this.#interrupt?.();
  }

  async sleep(ms: number, signal: AbortSignal): Promise<void> {
    const start = this.clock.elapsed();
    for (let isOver = false; !isOver && !signal.aborted;) {
      const nap = new AbortController();
      const interrupt = (this.#interrupt = (): void => nap.abort());
      signal.addEventListener('abort', interrupt);
      await this.clock.sleep(Math.max(0, start + Math.min(ms, this.#restMs) - this.clock.elapsed()), nap.signal);
      signal.removeEventListener('abort', interrupt);
      isOver = !nap.signal.aborted;
    }
    this.#restMs = Infinity;
  }
}
