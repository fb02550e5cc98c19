import { expect, test } from 'vitest';
import { poll } from '../../src/runtime/poll.js';

test('a loop that keeps failing retries within its bound, whatever the jitter', async () => {
  const [stop, waits] = [new AbortController(), []];
  const clock = { random: () => 0.999, sleep: async (ms) => void (waits.push(ms) === 10 && stop.abort()) };
  const options = { intervalMs: 10_000, clock, signal: stop.signal, longestRetryMs: () => 20_000, onError: () => {} };
  await poll(() => Promise.reject(new Error('Down.')), options);
  expect(Math.max(...waits)).toBeLessThanOrEqual(20_000);
  expect(waits.at(-1)).toBeGreaterThan(waits[0]);
});
