import { z } from 'zod';
import { type ResourceKey, keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import type { ScaleRecord } from '../../../api/source/rollout.js';
import { sameJson } from '../../../base/json.js';
import { inListFile, stored } from '../../../state/ledger-storage.js';
import { type LedgerSection, sameEntries, shiftEntries } from '../../ledger/section.js';
import { recoverScales } from './scaling.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** What CronFederatedHPAs have done, by the key of the workload that they scale. */
    readonly scales: ReadonlyMap<ResourceKey, ScaleRecord>;
  }
}

const ruleState = {
  seen: z.record(z.string(), z.number()),
  fired: z.object({ rule: z.string(), at: z.number(), replicas: stored.count, base: stored.count }).optional(),
};

const scaleSchema: z.ZodType<ScaleRecord> = z.object({
  target: stored.resource,
  ...ruleState,
  skipped: stored.list(stored.skippedPeriod.extend({ ...ruleState, isOneTick: stored.flag })).optional(),
});

export const scalesSection: LedgerSection<Ledger['scales']> = {
  empty: () => new Map(),
  equal: sameEntries(sameJson),
  storage: inListFile('scales.json', scaleSchema, { keyOf: ({ target }) => keyOf(target), isRequired: true }),
  recover: recoverScales,
  // When the hub's clock has jumped, move the times at which rules were first seen along with it. Times up to the last
  // firing are not moved, because moving them back would let that firing happen again.
  shiftTimes: shiftEntries((record, shift) => {
    const shifted = (time: number): number => (time <= (record.fired?.at ?? -Infinity) ? time : shift.timestamp(time));
    const seen = Object.entries(record.seen).map(([rule, time]) => [rule, shifted(time)] as const);
    return { ...record, seen: Object.fromEntries(seen) };
  }),
};
