import { ensure } from '../collections.js';
import { clampTime } from '../time.js';
import { type Calendar, CronError, parseCalendar, parseInterval } from './syntax.js';

/**
 * A cron schedule that fires at the same times as a Kubernetes CronJob, which uses the Go library robfig/cron. Times
 * are milliseconds since 1970.
 *
 * This is written by hand because cron-parser 5.10 differed from robfig/cron 3.0.1 on 223 of 4,000 random schedules
 * near daylight-saving changes. In 175 cases only one of the two accepted the schedule (`L`, `3,3`, `@every`), and in
 * 48 the ticks differed (the weekday `4/3` included Sunday). This code differs on 6, in which robfig/cron loses a tick
 * or fires on the wrong day: after Lord Howe's half-hour change, and after Cairo's change at midnight.
 */
export interface CronSchedule {
  /**
   * Set only for `@every DURATION`: that duration. Such a schedule has no fixed times, and counts its intervals from
   * the `after` argument of `next` and `latest`.
   */
  readonly intervalMs?: number;
  /**
   * The first tick (a time at which the schedule fires) later than `after`. Undefined if there is none, as for 30
   * February.
   */
  next(after: number): number | undefined;
  /** The last tick later than `after` and no later than `until`. */
  latest(after: number, until: number): number | undefined;
}

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
/** Kubernetes gives up looking for the next tick after this many years. */
const YEARS_AHEAD = 5;
const LONGEST_ZONE = 100;

const floorTo = (time: number, unit: number): number => Math.floor(time / unit) * unit;

/** Throws a CronError that says what is wrong with the schedule or the time zone. */
export function parseCron(text: string, timeZone = 'UTC'): CronSchedule {
  const offsetAt = offsetsOf(timeZone);
  const intervalMs = parseInterval(text);
  if (intervalMs !== undefined) return every(intervalMs);
  const calendar = parseCalendar(text);
  const next = (after: number): number | undefined => nextTick(calendar, offsetAt, clampTime(after));
  return { next, latest: (after, until) => latestTick(next, clampTime(after), clampTime(until)) };
}

function every(intervalMs: number): CronSchedule {
  return {
    intervalMs,
    next: (after) => floorTo(after, 1000) + intervalMs,
    latest(after, until) {
      const start = floorTo(after, 1000);
      return until - start < intervalMs ? undefined : start + floorTo(until - start, intervalMs);
    },
  };
}

/** Gives a time zone's offset from UTC at a given time, in milliseconds. */
type Offsets = (time: number) => number;

const zones = new Map<string, Offsets>([['UTC', () => 0]]);

function offsetsOf(timeZone: string): Offsets {
  return ensure(zones, timeZone, () => {
    const format = zoneFormat(timeZone);
    return (time) => {
      const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(format.format(time)) ?? [];
      return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
    };
  });
}

function zoneFormat(timeZone: string): Intl.DateTimeFormat {
  const problem = `"${timeZone.slice(0, 60)}" is not a time zone. Use an IANA name, such as Europe/Berlin`;
  // Intl also takes offsets and names in lower case, which Kubernetes refuses.
  if (timeZone.length > LONGEST_ZONE || !/^[A-Z][\w+-]*(\/[A-Z][\w+-]*)*$/.test(timeZone))
    throw new CronError('InvalidTimeZone', problem);
  try {
    return new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  } catch (cause) {
    throw new CronError('InvalidTimeZone', problem, { cause });
  }
}

/**
 * The first wall-clock time from `start` on that matches the calendar. Wall-clock times are handled as if they were
 * UTC, so daylight saving plays no part here.
 */
function nextReading(calendar: Calendar, start: number, lastYear: number): number | undefined {
  const { minutes, hours, days, months, weekdays, eitherDay } = calendar;
  for (const date = new Date(start); date.getUTCFullYear() <= lastYear;) {
    const [day, weekday] = [days.has(date.getUTCDate()), weekdays.has(date.getUTCDay())];
    if (!months.has(date.getUTCMonth() + 1)) date.setTime(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1));
    else if (!(eitherDay ? day || weekday : day && weekday)) date.setUTCHours(24, 0);
    else if (!hours.has(date.getUTCHours())) date.setUTCMinutes(60);
    else if (!minutes.has(date.getUTCMinutes())) date.setUTCSeconds(60);
    else return date.getTime();
  }
  return undefined;
}

/**
 * A tick is every moment at which the zone's wall clock matches. So a time that daylight saving skips never fires, and
 * a time that it repeats fires twice.
 */
function nextTick(calendar: Calendar, offsetAt: Offsets, after: number): number | undefined {
  const lastYear = new Date(after + offsetAt(after) + 1000).getUTCFullYear() + YEARS_AHEAD;
  for (let time = floorTo(after, MINUTE) + MINUTE; ;) {
    const offset = offsetAt(time);
    const reading = nextReading(calendar, time + offset, lastYear);
    if (reading === undefined) return undefined;
    const tick = reading - offset;
    // `tick` is right only if the offset has not changed by then. An offset changes at most once a day and by at most a
    // day, so it is enough to check the first day after `time` and the last days before `tick`.
    const horizon = Math.min(tick, time + DAY);
    if (offsetAt(horizon) !== offset) time = firstMinute(time, horizon, (each) => offsetAt(each) !== offset);
    else if (horizon === tick) return tick;
    else time = Math.max(horizon, tick - 2 * DAY);
  }
}

function latestTick(next: CronSchedule['next'], after: number, until: number): number | undefined {
  const isLast = (time: number): boolean => (next(time) ?? Infinity) > until;
  if (isLast(after)) return undefined;
  return firstMinute(floorTo(after, MINUTE), floorTo(until, MINUTE), isLast);
}

/** Binary search for the first minute at which `holds` is true. It must be false at `from` and true at `to`. */
function firstMinute(from: number, to: number, holds: (time: number) => boolean): number {
  let [low, high] = [from, to];
  while (high - low > MINUTE) {
    const middle = floorTo((low + high) / 2, MINUTE);
    if (holds(middle)) high = middle;
    else low = middle;
  }
  return high;
}
