import { describe, expect, it } from 'vitest';
import { WorkQueue } from '../../src/agent/work-queue.js';
import { systemClock } from '../../src/runtime/clock.js';

describe('WorkQueue', () => {
  function setUp() {
    const time = { now: 0 };
    return { time, queue: new WorkQueue({ ...systemClock, elapsed: () => time.now, random: () => 0.5 }) };
  }

  it('defers a write that has failed, unless the object was replaced', () => {
    const { time, queue } = setUp();
    queue.recordFailure('key', 'uid');
    expect(queue.deferWrite('key', 'uid')).toBe('Failed');
    expect(queue.deferWrite('key', undefined)).toBeUndefined();
    expect(queue.due()).toEqual([]);
    time.now = 500;
    expect(queue.deferWrite('key', 'uid')).toBeUndefined();
    expect(queue.due()).toEqual(['key']);
  });

  it('doubles the backoff of repeated repairs, and resets it after a minute without one', () => {
    const { time, queue } = setUp();
    const repair = () => {
      queue.recordWrite('key', true);
      const waitMs = queue.deferWrite('key', 'uid') ? queue.msUntilDue() : 0;
      time.now += waitMs;
      return waitMs;
    };
    expect(Array.from({ length: 7 }, repair)).toEqual([0, 0, 0, 0, 1000, 2000, 4000]);
    time.now += 60_000;
    expect(repair()).toBe(0);
  });
});
