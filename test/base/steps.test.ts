import { expect, it } from 'vitest';
import { atOnce, inSlices } from '../../src/base/steps.js';

it('pauses a long computation every 10 ms, and gives the same result', async () => {
  let now = 0;
  const pauses = [];
  function* steps() {
    for (now = 0; now < 35; now++) yield;
    return 'done';
  }
  const result = await inSlices(steps(), { elapsed: () => now, sleep: async () => void pauses.push(now) });
  expect([result, atOnce(steps()), pauses]).toEqual(['done', 'done', [10, 20, 30]]);
});
