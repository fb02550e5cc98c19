import { expect, test } from 'vitest';
import { ApplyLog } from '../../../src/agent/apply/apply-log.js';
import { notApplied } from '../../../src/agent/apply/results.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { configMap } from '../../support/manifests.js';

const manifest = configMap('app', {}, { namespace: 'shop' });
const desired = { key: keyOfManifest(manifest), id: 'first', work: { manifest } };
const context = { options: { logger: { warn: () => undefined } } };

test.each(['Conflict', 'NeedsApproval'])('a slow retry leaves %s in the report, until the Work changes', (reason) => {
  const log = new ApplyLog({ note: () => undefined, faultOf: () => undefined });
  const shownAfterStallOf = (object) => {
    log.recordStall(object, { fault: undefined, isOverdue: true }, context);
    return log.currentResultOf(object).report.reason;
  };
  log.record(desired, notApplied(desired, reason, 'A person has to act.'), context);
  expect(shownAfterStallOf(desired)).toBe(reason);
  expect(shownAfterStallOf({ ...desired, id: 'second' })).toBe('Unanswered');
});
