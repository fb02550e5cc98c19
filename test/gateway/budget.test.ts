import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type PushClass, msUntilPush, pushesLeft } from '../../src/gateway/budget.js';

/** Pushes each as soon as the budget allows, and gives the times in seconds. */
function pushAll(classes: PushClass[], perMinute: number, before: number[] = [], pauses: number[] = []) {
  const pushes = [...before];
  let now = 0;
  classes.forEach((pushClass, index) => {
    now += pauses[index] ?? 0;
    for (let wait; (wait = msUntilPush(pushClass, pushes, perMinute, now)) > 0;) now += Math.ceil(wait);
    pushes.push(now);
  });
  return pushes.slice(before.length).map((ms) => ms / 1000);
}

const times = (count: number, pushClass: PushClass) => Array<PushClass>(count).fill(pushClass);

test('urgent pushes use the whole budget at once, and then wait for the minute to end', () => {
  expect(pushAll(times(7, 'Urgent'), 6)).toEqual([0, 0, 0, 0, 0, 0, 60]);
});

test('reports are spread evenly', () => {
  expect(pushAll(times(7, 'Report'), 6)).toEqual([0, 12, 24, 36, 48, 60, 72]);
  expect(pushAll(times(3, 'Report'), 120)).toEqual([0, 2, 4]);
});

test('decisions have a short burst, and never wait longer than a report would', () => {
  expect(pushAll(times(6, 'Decision'), 6)).toEqual([0, 0, 0, 12, 24, 60]);
  expect(pushAll(times(20, 'Decision'), 120).at(-1)).toBe(0);
});

test('a budget below one a minute gives a longer pause', () => {
  expect(pushAll(times(3, 'Urgent'), 0.5)).toEqual([0, 120, 240]);
  expect(pushAll(times(2, 'Report'), 1)).toEqual([0, 60]);
});

const run = fc.record({
  perMinute: fc.constantFrom(1, 2, 2.5, 6, 30),
  steps: fc.array(fc.tuple(fc.constantFrom<PushClass>('Urgent', 'Decision', 'Report'), fc.nat(20_000)), {
    maxLength: 80,
  }),
});

test('no minute has more pushes than the budget, and only an urgent one takes the last', () => {
  const property = fc.property(run, ({ perMinute, steps }) => {
    const [classes, pauses] = [steps.map(([each]) => each), steps.map(([, ms]) => (ms % 2 ? ms : 0))];
    const pushes = pushAll(classes, perMinute, [], pauses).map((seconds) => Math.round(seconds * 1000));
    pushes.forEach((at, index) => {
      const soFar = pushes.slice(0, index + 1);
      expect(soFar.filter((other) => other > at - 60_000).length).toBeLessThanOrEqual(perMinute);
      if (classes[index] !== 'Urgent' && perMinute >= 2) expect(pushesLeft(soFar, perMinute, at)).toBeGreaterThan(0);
    });
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
