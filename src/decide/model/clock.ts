import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetSettings } from '../../api/source/source.js';

/** Translates a time that the previous clock wrote into the time that the current clock would have written. */
export type TimeShift = (time: number) => number;

/** How to translate the ledger's times after the hub's clock has jumped. */
export interface ClockShift {
  /**
   * Translates the start of a timer, such as a grace period. If the clock seems to have leapt far ahead, the start
   * moves forward too, so that the timer does not end early. Should the time really have passed, ending late is safe.
   */
  readonly timer: TimeShift;
  /**
   * Translates a time such as when a cron rule was last checked. Unlike `timer`, it ignores a suspected leap forward:
   * if that time had really passed, moving the timestamp would skip the actions that were scheduled within it.
   */
  readonly timestamp: TimeShift;
  /** The time of the last decision, by the previous clock. */
  readonly decidedAt: number;
  /**
   * The Fleet's settings. Absent when `latestTimerStart` passes a shift that changes nothing, just to visit every time
   * in the ledger.
   */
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
  /**
   * This hub's clock is behind the ledger's, but `ledger` has not been translated. Its times are moved back at most
   * once an hour, so that two hubs whose clocks disagree do not rewrite it at every poll.
   */
  readonly isDeferred?: boolean;
  /** The clock that wrote the ledger was far ahead, or is unknown, so future times in the ledger may be wrong. */
  readonly distrustsFuture?: boolean;
}
