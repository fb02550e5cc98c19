import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetSettings } from '../../api/source/source.js';

/** Translates a time that the previous clock wrote into the time that the current clock would have written. */
export type TimeShift = (time: number) => number;

/** How to translate the ledger's times after the hub's clock has jumped. */
export interface ClockShift {
  /** For the start of a timer, such as a grace period. When in doubt it is moved later, since ending late is safe. */
  readonly timer: TimeShift;
  /** For a time that must not be moved on suspicion alone, because a scheduled action would then be missed. */
  readonly timestamp: TimeShift;
  /** The time of the last decision, by the previous clock. */
  readonly decidedAt: number;
  /** Absent when the ledger is only being searched for timers, as in `latestTimerStart`. */
  readonly settings?: FleetSettings;
}

/** The result of comparing this hub's clock with the clock that wrote the ledger. */
export interface AdjustedClock {
  /** The ledger with its times translated to this clock. */
  readonly ledger: Ledger;
  /** The translation that was applied, if the clock has jumped. */
  readonly shift?: ClockShift;
  /** The time of the last decision, by the clock that made it. */
  readonly decidedAt: number | undefined;
  /** This clock is behind the ledger's, but the ledger was set back too recently to be set back again. */
  readonly isDeferred?: boolean;
  /** The clock that wrote the ledger was far ahead, or is unknown, so future times in the ledger may be wrong. */
  readonly distrustsFuture?: boolean;
}
