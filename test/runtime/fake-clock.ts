import { onTestFinished, vi } from 'vitest';

/** A Clock on vitest's fake timers, for one test. Advance it with `vi.advanceTimersByTimeAsync`. */
export function fakeClock() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const start = Date.now();
  const sleep = (ms, signal?) =>
    new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      signal?.addEventListener('abort', () => resolve(clearTimeout(timer)));
    });
  return { elapsed: () => Date.now() - start, random: () => 0.5, sleep };
}
