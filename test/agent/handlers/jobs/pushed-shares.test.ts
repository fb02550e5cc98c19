import fc from 'fast-check';
import { expect, it } from 'vitest';
import { mergeShareStatus } from '../../../../src/agent/handlers/jobs/pushed-shares.js';
import { SHARE_REPORT_STATES } from '../../../../src/api/protocol/jobs.js';

it('never moves a pushed share status backwards, or to another Job', () => {
  const status = fc.record({
    id: fc.constant('run-0'),
    state: fc.constantFrom('Claimed', ...SHARE_REPORT_STATES),
    uid: fc.constantFrom('a', 'b', undefined),
    succeeded: fc.nat(3),
  });
  const property = fc.property(status, fc.option(status, { nil: undefined }), (pushed, ours) => {
    const merged = mergeShareStatus(pushed, ours)!;
    expect(merged.uid).toBe(pushed.uid);
    if (pushed.state !== 'Claimed') expect(merged).toEqual(pushed);
    else expect(merged.succeeded).toBeGreaterThanOrEqual(pushed.succeeded);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
