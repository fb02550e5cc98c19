import { expect, test } from 'vitest';
import { changeBetween } from '../../../src/agent/report/changes.js';

const reportWith = (reason: string, message = ''): any => ({
  status: {},
  works: new Map([['web', { work: 'v1', applied: true, health: 'Unhealthy', reason, message }]]),
});

test.each([
  ['RollingOut', 'ImagePullBackOff', 'Cause'],
  ['CrashLoopBackOff', 'CrashLoopBackOff', 'Cause'],
  ['Reconciling', 'NotReady', 'Cause'],
  ['Reconciling', 'StaleStatus', 'Counts'],
  ['CrashLoopBackOff', 'Contested', 'News'],
])('a change from %s to %s is paced as %s', (before, after, change) => {
  expect(changeBetween(reportWith(before), reportWith(after, 'Another message'))).toBe(change);
});
