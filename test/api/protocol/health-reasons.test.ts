import { expect, test } from 'vitest';
import { CAUSE_REASONS } from '../../../src/api/protocol/cause-reasons.js';
import { HEALTH_REASONS } from '../../../src/api/protocol/health-reasons.js';
import { WORK_REASONS } from '../../../src/api/protocol/reasons.js';

test('no code is in two of the tables that share the reason of a report', () => {
  const codes = [WORK_REASONS, HEALTH_REASONS, CAUSE_REASONS].flatMap(Object.keys);
  expect(codes.filter((code, index) => codes.indexOf(code) !== index)).toEqual([]);
});
