import { z } from 'zod';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { sameJson } from '../../../base/json.js';
import type { LedgerSection } from '../../ledger/section.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** The state of the token bucket that limits evictions: the time at which the bucket will be full again. */
    readonly evictionsPaidAt?: number;
  }
}

export const evictionRateSection: LedgerSection<Ledger['evictionsPaidAt']> = {
  empty: () => undefined,
  equal: sameJson,
  storage: { headerSchema: z.number().optional() },
  recover: () => undefined,
  // When the hub's clock has jumped, move `fullAt` with it, so that the remaining time to refill stays the same.
  shiftTimes: (fullAt, { timer, decidedAt }) =>
    fullAt !== undefined && fullAt > decidedAt ? timer(decidedAt) + fullAt - decidedAt : fullAt,
};
