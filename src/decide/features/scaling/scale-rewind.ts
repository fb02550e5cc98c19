import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { CLOCK_TOLERANCE_MS, periodContains } from '../../../api/ledger/skipped-time.js';
import type { ScaleRecord } from '../../../api/source/rollout.js';
import type { AdjustedClock } from '../../model/clock.js';

const DAY = 86_400_000;
export const YEAR_MS = 366 * DAY;

export interface RewoundRecord extends ScaleRecord {
  /** The times in `seen` only say how far back to look for the latest tick. No tick since then was skipped. */
  readonly looksBack?: boolean;
}

/** The scalers' records, with any firing undone that happened only because the hub's clock was ahead. */
export function rewindScales(
  { ledger, isDeferred, distrustsFuture = false }: AdjustedClock,
  now: number,
): ReadonlyMap<ResourceKey, RewoundRecord> {
  if (isDeferred) return ledger.scales;
  return new Map([...ledger.scales].map(([key, record]) => [key, rewound(record, now, distrustsFuture)]));
}

/** A record is rewound only into a period that it lists as skipped. So a clock that is just behind repeats no tick. */
function rewound(record: ScaleRecord, now: number, distrustsFuture: boolean): RewoundRecord {
  const { target, skipped = [] } = record;
  const period = skipped.find((each) => periodContains(each, now) && now < each.before - CLOCK_TOLERANCE_MS);
  const earlier = skipped.filter(({ before }) => before <= now);
  const rest = { target, skipped: earlier.length > 0 ? earlier : undefined };
  if (period) return { ...rest, seen: period.seen, fired: period.fired };
  if (!distrustsFuture || (record.fired?.at ?? now) < now + DAY) return record;
  // The record does not hold the state from before that firing. So, as after a recovery, the latest past tick applies.
  return {
    ...rest,
    looksBack: true,
    seen: Object.fromEntries(Object.keys(record.seen).map((rule) => [rule, now - YEAR_MS])),
  };
}
