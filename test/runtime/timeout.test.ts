import { getEventListeners } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { TIMED_OUT, TimeoutError, waitAtMost, withTimeout } from '../../src/runtime/timeout.js';
import { fakeClock } from './fake-clock.js';

const abortReason = (signal) =>
  new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));

describe('withTimeout', () => {
  test('aborts the task when the time is up', async () => {
    const reason = withTimeout(500, fakeClock(), abortReason);
    await vi.advanceTimersByTimeAsync(500);
    expect(await reason).toBeInstanceOf(TimeoutError);
  });

  test("passes on the parent's reason, and starts no task once the parent has aborted", async () => {
    const [clock, parent] = [fakeClock(), new AbortController()];
    const reason = withTimeout(500, clock, abortReason, parent.signal);
    parent.abort('stopping');
    expect(await reason).toBe('stopping');
    await expect(withTimeout(500, clock, expect.unreachable, parent.signal)).rejects.toBe('stopping');
  });

  test('leaves no timer or listener, and never aborts a task that has ended', async () => {
    const parent = new AbortController();
    const signal = await withTimeout(500, fakeClock(), async (own) => own, parent.signal);
    expect(vi.getTimerCount()).toBe(0);
    expect(getEventListeners(parent.signal, 'abort')).toEqual([]);
    parent.abort();
    await vi.advanceTimersByTimeAsync(1000);
    expect(signal.aborted).toBe(false);
  });
});

describe('waitAtMost', () => {
  test('settles like a promise that is in time, and leaves no timer', async () => {
    const clock = fakeClock();
    expect(await waitAtMost(500, clock, Promise.resolve('done'))).toBe('done');
    await expect(waitAtMost(500, clock, Promise.reject(new Error('failed')))).rejects.toThrow('failed');
    expect(vi.getTimerCount()).toBe(0);
  });

  test('stops waiting for a late promise', async () => {
    const result = waitAtMost(500, fakeClock(), new Promise(() => undefined));
    await vi.advanceTimersByTimeAsync(500);
    expect(await result).toBe(TIMED_OUT);
  });
});
