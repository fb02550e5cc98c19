import { expect, it } from 'vitest';
import { nextSteps } from '../../../src/hub/move/move-steps.js';

const mayOpen = (mustClose, state) => nextSteps({ movedFrom: { sequence: 2, since: 0, mustClose }, ...state }).mayOpen;

it("does not take the old refs for gone while the hub's own push may still create them", () => {
  expect([true, false].map((mayGainRefs) => mayOpen(true, { old: {}, mayGainRefs }))).toEqual([false, true]);
});

it('makes no work branch without the report, while the old repository cannot be read', () => {
  expect([false, true].map((hasReport) => mayOpen(false, { old: undefined, hasReport }))).toEqual([false, true]);
  expect(mayOpen(true, { old: undefined, hasReport: true })).toBe(false);
});
