import type { Ledger } from '../../api/ledger/ledger.js';
import { RememberedRuns } from '../../api/ledger/remembered-runs.js';

/**
 * During a rolling upgrade, a hub of release 0.1.0 runs beside this one. It writes ledgers without `clock`, and drops
 * the remembered Job runs, so a finished Job could run again. This restores those runs from the `earlier` ledgers that
 * this hub has read or decided.
 */
export function withDroppedRuns(ledger: Ledger, earlier: readonly Pick<Ledger, 'fleetId' | 'remembered'>[]): Ledger {
  if (ledger.clock) return ledger;
  const dropped = earlier.flatMap(({ fleetId, remembered }) =>
    fleetId === ledger.fleetId && remembered ? remembered.entries() : [],
  );
  return dropped.length > 0 ? { ...ledger, remembered: RememberedRuns.NONE.with(dropped) } : ledger;
}
