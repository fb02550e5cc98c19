import type { Ledger } from '../../../api/ledger/ledger.js';
import type { FleetSettings } from '../../../api/source/source.js';
import type { AdjustedClock } from '../../model/clock.js';

/**
 * Deletes the remembered runs that are older than the Fleet's `rememberJobsFor`. Each sweep deletes only the runs that
 * had already expired at the previous sweep, and sweeps are a whole period apart. So a clock that is ahead deletes no
 * run early, unless it stays wrong for a whole period.
 */
export function withoutExpiredRuns({ ledger, shift, isDeferred }: AdjustedClock, settings: FleetSettings): Ledger {
  const { rememberJobsMs } = settings;
  const { clock } = ledger;
  if (rememberJobsMs === undefined || !clock || isDeferred) return ledger;
  const sweptAt = clock.sweptAt === undefined ? clock.at : (shift?.timestamp(clock.sweptAt) ?? clock.sweptAt);
  if (clock.at < sweptAt + rememberJobsMs) return { ...ledger, clock: { ...clock, sweptAt } };
  const remembered = ledger.remembered?.withoutRemovedBy(sweptAt - rememberJobsMs).orNothing;
  return { ...ledger, remembered, clock: { ...clock, sweptAt: clock.at } };
}
