import { expect, test } from 'vitest';
import { WORK_REASONS, deletionReasonInfo, workReasonInfo } from '../../../src/api/protocol/reasons.js';

test.each(['FromANewerAgent', 'constructor', undefined])('the unknown reason %s of a Work is a failure', (reason) => {
  expect(workReasonInfo(reason)).toMatchObject({ state: 'Failed', isFailure: true, failsRollout: false });
});

test.each(['FromANewerAgent', 'constructor'])('the unknown reason %s of a deletion is progress', (reason) => {
  expect(deletionReasonInfo(reason)).toMatchObject({ state: 'Deleting', failsOnce: false, isStuck: false });
});

test('every reason that the agent counts as a failure also fails a single run', () => {
  const lenient = Object.entries(WORK_REASONS).filter(([, { isFailure, failsOnce }]) => isFailure && !failsOnce);
  expect(lenient).toEqual([]);
});
