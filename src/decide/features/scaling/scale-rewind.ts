import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { CLOCK_TOLERANCE_MS, periodContains } from '../../../api/ledger/skipped-time.js';
import type { ScaleRecord } from '../../../api/source/rollout.js';
import type { Timed } from '../../clock/clock-changes.js';

const DAY = 86_400_000;
export const YEAR_MS = 366 * DAY;

export interface RewoundRecord extends ScaleRecord {
  /** Its `seen` only says how far to look for the latest tick, and no tick since then was skipped. */
  readonly looksBack?: boolean;
}

/** The scalers' records, without the firings of a clock that was ahead. */
export function scalesAt(
  { ledger, isHeld, distrustsFuture = false }: Timed,
  now: number,
): ReadonlyMap<ResourceKey, RewoundRecord> {
  if (isHeld) return ledger.scales;
  return new Map([...ledger.scales].map(([key, record]) => [key, rewound(record, now, distrustsFuture)]));
}

/** A clock that is merely behind finds no stretch that was skipped, and so repeats no tick. */
function rewound(record: ScaleRecord, now: number, distrustsFuture: boolean): RewoundRecord {
  const { target, skipped = [] } = record;
  const period = skipped.find((each) => periodContains(each, now) && now < each.before - CLOCK_TOLERANCE_MS);
  const earlier = skipped.filter(({ before }) => before <= now);
  const rest = { target, skipped: earlier.length > 0 ? earlier : undefined };
  if (period) return { ...rest, seen: period.seen, fired: period.fired };
  if (!distrustsFuture || (record.fired?.at ?? now) < now + DAY) return record;
  // The state before that firing is not on record, so the latest tick stands, as after a recovery.
  return {
    ...rest,
    looksBack: true,
    seen: Object.fromEntries(Object.keys(record.seen).map((rule) => [rule, now - YEAR_MS])),
  };
}
