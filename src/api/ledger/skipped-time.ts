/** Two hubs' clocks may differ by this much without either correcting the other. */
export const CLOCK_TOLERANCE_MS = 60_000;

/** If a clock was ahead by less than this, the hub simply waits until the right time has caught up. */
export const SHORTEST_SKIP_MS = 15 * 60_000;

const KEPT_OF_EACH = 3;

/**
 * A period in which no scheduled tick has fired, because the hub was stopped or its clock jumped. Ticks at exactly
 * `after` or `before` are not part of it.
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
