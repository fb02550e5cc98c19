import type { Ledger } from '../../api/ledger/ledger.js';
import { RememberedRuns } from '../../api/ledger/remembered-runs.js';

/**
 * A hub of release 0.1.0 runs beside this one during a rolling upgrade, and writes ledgers without a clock and without
 * the remembered runs. This puts back those of the `earlier` ledgers that this hub has read or decided.
 */
export function withDroppedRuns(ledger: Ledger, earlier: readonly Pick<Ledger, 'fleetId' | 'remembered'>[]): Ledger {
  if (ledger.clock) return ledger;
  const dropped = earlier.flatMap(({ fleetId, remembered }) =>
    fleetId === ledger.fleetId && remembered ? remembered.entries() : [],
  );
  return dropped.length > 0 ? { ...ledger, remembered: RememberedRuns.NONE.with(dropped) } : ledger;
}
