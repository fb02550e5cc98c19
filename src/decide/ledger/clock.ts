import { z } from 'zod';
import type { Ledger, LedgerClock } from '../../api/ledger/ledger.js';
import { stored } from '../../state/ledger-storage.js';
import { type LedgerSection, noTimes } from './section.js';

const clockSchema: z.ZodType<LedgerClock> = z.object({
  at: z.number(),
  setBacks: stored.list(z.number()).optional(),
  setBackAt: z.number().optional(),
  leap: z.object({ after: z.number(), before: z.number() }).optional(),
  checkedAt: z.number().optional(),
  sweptAt: z.number().optional(),
});

export const clockSection: LedgerSection<Ledger['clock']> = {
  empty: () => undefined,
  // Only `checkedAt` is compared. `at`, the time of the decision, always differs and must not cause a ledger commit by
  // itself. It is stored whenever something else changes.
  equal: (before, after) => before?.checkedAt === after?.checkedAt,
  storage: { headerSchema: clockSchema.optional() },
  recover: ({ now }) => ({ at: now }),
  // `adjustClock` rewrites this section itself.
  shiftTimes: noTimes,
};
