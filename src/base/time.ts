/** The last second that RFC 3339 can write. */
const LAST_TIME = Date.UTC(9999, 11, 31, 23, 59, 59);

/**
 * Clamps a time to the years 1970 to 9999. A duration in the source or another machine's clock can give any number, and
 * `Date` and `Intl` throw on one that is too large.
 */
export function clampTime(time: number): number {
  return Math.min(Math.max(time, 0), LAST_TIME);
}

/** `2030-01-01T00:00:00.000Z`, from milliseconds since 1970. */
export function isoTime(time: number): string {
  return new Date(clampTime(time)).toISOString();
}

/** `2030-01-01T00:00:00Z`, as Kubernetes writes a time. */
export function timestampOf(time: number): string {
  return isoTime(time).replace(/\.\d+/, '');
}
