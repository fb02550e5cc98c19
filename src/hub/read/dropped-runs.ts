import type { Ledger } from '../../api/ledger/ledger.js';
import { RememberedRuns } from '../../api/ledger/remembered-runs.js';

/**
 * The ledger's `remembered` section lists the runs of Jobs that have left the source, so that they do not run again.
 * During a rolling upgrade, a hub of release 0.1.0 runs beside this one, and erases that section when it writes. Such a
 * ledger is recognized by its missing `clock` field. This restores the runs from the `earlier` ledgers that this hub
 * has read or decided.
 */
export function withDroppedRuns(ledger: Ledger, earlier: readonly Pick<Ledger, 'fleetId' | 'remembered'>[]): Ledger {
  if (ledger.clock) return ledger;
  const dropped = earlier.flatMap(({ fleetId, remembered }) =>
    fleetId === ledger.fleetId && remembered ? remembered.entries() : [],
  );
  return dropped.length > 0 ? { ...ledger, remembered: RememberedRuns.NONE.with(dropped) } : ledger;
}
