import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { systemClock } from '../../src/runtime/clock.js';

test('a sleep ends when its signal aborts, before or during it, and leaves no listener', async () => {
  const stop = new AbortController();
  await systemClock.sleep(1, stop.signal);
  const endless = systemClock.sleep(Infinity, stop.signal);
  expect(await Promise.race([endless, systemClock.sleep(20).then(() => 'asleep')])).toBe('asleep');
  expect(getEventListeners(stop.signal, 'abort')).toHaveLength(1);
  stop.abort();
  await endless;
  await systemClock.sleep(Infinity, stop.signal);
  expect(getEventListeners(stop.signal, 'abort')).toEqual([]);
});
