import { expect, test, vi } from 'vitest';
import { poll } from '../../src/runtime/poll.js';
import { Trigger } from '../../src/runtime/trigger.js';
import { fakeClock } from './fake-clock.js';

test('a trigger wakes the loop at once, is not lost during a step, and turns a burst into one step', async () => {
  const clock = fakeClock();
  const [trigger, stop, steps] = [new Trigger(clock), new AbortController(), []];
  const step = async () => {
    steps.push(clock.elapsed());
    await clock.sleep(100);
  };
  const loop = poll(step, {
    intervalMs: 60_000,
    clock,
    trigger,
    signal: stop.signal,
    onError: expect.unreachable,
  });
  for (const at of [5000, 5010, 5020, 5200]) setTimeout(() => trigger.fire(250), at);
  for (let at = 20_000; at < 26_000; at += 10) setTimeout(() => trigger.fire(3000), at);
  await vi.advanceTimersByTimeAsync(90_000);
  stop.abort();
  await loop;
  expect(steps.map((at) => Math.floor(at / 50) * 50)).toEqual([0, 5000, 5350, 20_000, 23_100, 26_200, 86_300]);
});

test('firing before a wait skips that wait only', async () => {
  const clock = fakeClock();
  const [trigger, { signal }] = [new Trigger(clock), new AbortController()];
  trigger.fire();
  trigger.fire();
  await trigger.wait(1000, signal);
  expect(clock.elapsed()).toBe(0);

  const second = trigger.wait(1000, signal).then(clock.elapsed);
  await vi.runAllTimersAsync();
  expect(await second).toBe(1000);
});

test('an abort ends a wait and leaves no timer', async () => {
  const [trigger, stop] = [new Trigger(fakeClock()), new AbortController()];
  const waiting = trigger.wait(1000, stop.signal);
  stop.abort();
  await waiting;
  expect(vi.getTimerCount()).toBe(0);
});
