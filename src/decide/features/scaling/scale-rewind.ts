import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { CLOCK_TOLERANCE_MS, periodContains } from '../../../api/ledger/skipped-time.js';
import type { ScaleRecord } from '../../../api/source/rollout.js';
import type { AdjustedClock } from '../../model/clock.js';

const DAY = 86_400_000;
export const YEAR_MS = 366 * DAY;

export interface RewoundRecord extends ScaleRecord {
  /**
   * The times in `seen` were set a year back, only to search for the most recent tick (scheduled time). The hub did not
   * really miss that year, so `fireRules` must not record it as a skipped period.
   */
  readonly looksBack?: boolean;
}

/**
 * The ledger's CronFederatedHPA records, with any firing undone that happened only because the hub's clock was ahead.
 */
export function rewindScales(
  { ledger, isDeferred, distrustsFuture = false }: AdjustedClock,
  now: number,
): ReadonlyMap<ResourceKey, RewoundRecord> {
  if (isDeferred) return ledger.scales;
  return new Map([...ledger.scales].map(([key, record]) => [key, rewound(record, now, distrustsFuture)]));
}

/**
 * If `now` lies in a period that the record lists as skipped, the clock had jumped ahead and has been corrected, so the
 * state from before the jump is restored. A clock that is merely behind lands in no such period, and repeats no firing.
 */
function rewound(record: ScaleRecord, now: number, distrustsFuture: boolean): RewoundRecord {
  const { target, skipped = [] } = record;
  const period = skipped.find((each) => periodContains(each, now) && now < each.before - CLOCK_TOLERANCE_MS);
  const earlier = skipped.filter(({ before }) => before <= now);
  const rest = { target, skipped: earlier.length > 0 ? earlier : undefined };
  if (period) return { ...rest, seen: period.seen, fired: period.fired };
  if (!distrustsFuture || (record.fired?.at ?? now) < now + DAY) return record;
  // The last firing is a day or more in the future, and no saved state from before it applies. Start over as after a
  // recovery: look back a year, so that the most recent scheduled time in the past sets the replica count.
  return {
    ...rest,
    looksBack: true,
    seen: Object.fromEntries(Object.keys(record.seen).map((rule) => [rule, now - YEAR_MS])),
  };
}
