/** Time and randomness, injected so that tests and the simulation can control them. */
export interface Clock {
  /** Wall-clock time, in milliseconds since 1970. May jump in either direction. */
  now(): number;
  /** Monotonic time, in milliseconds since an arbitrary moment. Use this to measure durations. */
  elapsed(): number;
  /** Resolves after `ms`, or as soon as the signal aborts. Never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** A random number in [0, 1). */
  random(): number;
}

/** The reason for an abort that only ends a sleep. Without one, `abort` builds an error with a stack trace. */
export const WAKE_UP = 'wake up';

/** `setTimeout` fires immediately if given a longer delay than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Most sleeps end early. `timers/promises` would build an error with a stack trace for each of those. */
function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, Math.min(ms, LONGEST_TIMER_MS));
    signal?.addEventListener('abort', end);
  });
}

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  sleep,
  random: () => Math.random(),
};
