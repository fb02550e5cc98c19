import { z } from 'zod';
import { keyOf } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { RUN_OUTCOMES, type Run, SHARE_STATES, WITHDRAWALS } from '../../../api/protocol/jobs.js';
import { inRecordFolder, stored } from '../../../state/ledger-storage.js';
import { resourcePath } from '../../../state/paths.js';
import { shareCountsSchema } from '../../../state/shared-schemas.js';
import { type LedgerSection, sameDigest, sameEntries, shiftEntries } from '../../ledger/section.js';
import { linkRuns, recoverRuns } from './recovery.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** By run id: the runs of the Jobs in the source, and of removed Jobs that still have Works. */
    readonly runs: ReadonlyMap<string, Run>;
  }
}

const { text, flag, count } = stored;

const shareSchema = shareCountsSchema.extend({
  cluster: z.string(),
  membershipId: z.string(),
  ordinal: count,
  copy: count,
  completions: count,
  parallelism: count,
  backoffLimit: z.number().optional(),
  startBy: text,
  withdraw: z.enum(WITHDRAWALS).optional(),
  state: z.enum(SHARE_STATES),
});

const runSchema: z.ZodType<Run> = z.object({
  id: z.string(),
  resource: stored.resource,
  token: z.string(),
  createdAt: z.number(),
  removedAt: z.number().optional(),
  divided: z.boolean(),
  whole: z.boolean(),
  copies: count,
  sealed: flag,
  completions: count,
  parallelism: count,
  backoffLimit: z.number(),
  shares: z.array(shareSchema),
  outcome: z.enum(RUN_OUTCOMES).optional(),
});

export const runsSection: LedgerSection<Ledger['runs']> = {
  empty: () => new Map(),
  equal: sameEntries(sameDigest),
  storage: inRecordFolder('runs', runSchema, {
    keyOf: ({ id }) => id,
    pathOf({ resource, id }) {
      const [namespace, , name] = resourcePath(keyOf(resource));
      return [namespace, `${name}_${id}.json`];
    },
  }),
  recover: recoverRuns,
  linkBindings: linkRuns,
  shiftTimes: shiftEntries((run, shift) => (run.outcome ? run : { ...run, createdAt: shift.timer(run.createdAt) })),
};
