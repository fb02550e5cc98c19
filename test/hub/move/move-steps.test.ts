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

// A second copy is a force-push, and on a host that refuses those it loses the agent's signature.
it('copies the report of a busy agent to a git host only once', () => {
  const copies = (mustClose, state) =>
    nextSteps({ movedFrom: { sequence: 2, since: 0, mustClose }, hasNewerReport: true, ...state }).copiesReport;
  const old = { work: 'w', status: 's' };
  expect([false, true].map((hasCopy) => copies(false, { old, hasCopy }))).toEqual([true, false]);
  expect([old, { status: 's' }].map((old) => copies(true, { old, hasCopy: true }))).toEqual([false, true]);
});
