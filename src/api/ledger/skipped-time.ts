/** Two hubs' clocks may differ by this much without either correcting the other. */
export const CLOCK_TOLERANCE_MS = 60_000;

/**
 * Periods shorter than this are not recorded as skipped. If a clock was ahead by so little and is corrected, schedules
 * simply resume once the real time has caught up.
 */
export const SHORTEST_SKIP_MS = 15 * 60_000;

const KEPT_OF_EACH = 3;

/**
 * A period in which no tick (a scheduled time of a cron schedule) has fired, because the hub was stopped or its clock
 * jumped ahead. If the clock is later set back into the period, those ticks can still fire. Ticks at exactly `after` or
 * `before` are not part of it.
 */
export interface SkippedPeriod {
  /** Absent if the period reaches back to before the hub knew the schedule. */
  readonly after?: number;
  readonly before: number;
}

export const periodContains = ({ after = -Infinity, before }: SkippedPeriod, time: number): boolean =>
  after <= time && time < before;

/**
 * Limits a list to its longest and its latest periods, since a corrected clock most likely lands in one of those.
 * Dropping a period is safe: its ticks just never fire.
 */
export function trimSkipped<Period extends SkippedPeriod>(periods: readonly Period[]): Period[] {
  const length = ({ after = 0, before }: SkippedPeriod): number => before - after;
  const longest = periods.toSorted((a, b) => length(b) - length(a)).slice(0, KEPT_OF_EACH);
  return periods.filter((period, index) => index >= periods.length - KEPT_OF_EACH || longest.includes(period));
}
