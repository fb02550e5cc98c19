/** Two hubs' clocks may differ by this much without either correcting the other. */
export const CLOCK_TOLERANCE_MS = 60_000;

/** A clock that was ahead by less than this is waited out. */
export const SHORTEST_SKIP_MS = 15 * 60_000;

const KEPT_OF_EACH = 3;

/** A stretch of time in which no tick has fired, because the hub was stopped or its clock jumped. The ends are outside it. */
export interface SkippedPeriod {
  /** Absent where it reaches back to before the hub knew the schedule. */
  readonly after?: number;
  readonly before: number;
}

export const periodContains = ({ after = -Infinity, before }: SkippedPeriod, time: number): boolean =>
  after <= time && time < before;

/** Keeps the longest and the latest, which is where a clock is found when it is corrected. Fewer only means fewer ticks. */
export function trimSkipped<Period extends SkippedPeriod>(periods: readonly Period[]): Period[] {
  const length = ({ after = 0, before }: SkippedPeriod): number => before - after;
  const longest = periods.toSorted((a, b) => length(b) - length(a)).slice(0, KEPT_OF_EACH);
  return periods.filter((period, index) => index >= periods.length - KEPT_OF_EACH || longest.includes(period));
}
