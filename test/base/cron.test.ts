import { describe, expect, it } from 'vitest';
import { parseCron } from '../../src/base/cron/schedule.js';

const at = (text) => Date.parse(`${text}Z`);

/** Schedule, zone, start, and the next ticks in UTC as robfig/cron 3.0.1 gives them. */
const TICKS = [
  ['*/20 9-17 * * mon-FRI', 'UTC', '2025-01-03T17:30', '2025-01-03T17:40 2025-01-06T09:00 2025-01-06T09:20'],
  ['0 0 13 * 5', 'UTC', '2025-01-04T00:00', '2025-01-10T00:00 2025-01-13T00:00 2025-01-17T00:00'],
  ['0 0 */10 * 1', 'UTC', '2025-01-01T00:00', '2025-01-06T00:00 2025-01-11T00:00 2025-01-13T00:00'],
  ['0 0 */1 * 1', 'UTC', '2025-01-01T00:00', '2025-01-06T00:00 2025-01-13T00:00 2025-01-20T00:00'],
  ['0 0 *,2 * 1', 'UTC', '2025-01-01T00:00', '2025-01-06T00:00 2025-01-13T00:00 2025-01-20T00:00'],
  ['0 0 ? JAN,jul 4/3', 'UTC', '2025-01-20T00:00', '2025-01-23T00:00 2025-01-30T00:00 2025-07-03T00:00'],
  ['5/25 3,3 * * ?', 'Asia/Kolkata', '2025-01-01T00:00', '2025-01-01T21:35 2025-01-01T22:00 2025-01-01T22:25'],
  ['30 2 * * *', 'America/New_York', '2025-03-08T00:00', '2025-03-08T07:30 2025-03-10T06:30 2025-03-11T06:30'],
  ['30 1 * * *', 'America/New_York', '2025-11-01T12:00', '2025-11-02T05:30 2025-11-02T06:30 2025-11-03T06:30'],
  ['30 2 26 10 *', 'Europe/Berlin', '2025-01-01T00:00', '2025-10-26T00:30 2025-10-26T01:30 2026-10-26T01:30'],
  ['@daily', 'America/Santiago', '2025-09-05T12:00', '2025-09-06T04:00 2025-09-08T03:00 2025-09-09T03:00'],
  ['@hourly', 'Europe/Berlin', '2025-10-25T23:30', '2025-10-26T00:00 2025-10-26T01:00 2025-10-26T02:00'],
  ['@weekly', 'Australia/Sydney', '2025-04-01T00:00', '2025-04-05T13:00 2025-04-12T14:00 2025-04-19T14:00'],
  ['@monthly', 'UTC', '2025-12-01T00:00', '2026-01-01T00:00 2026-02-01T00:00 2026-03-01T00:00'],
  ['@annually', 'Pacific/Auckland', '2025-06-01T00:00', '2025-12-31T11:00 2026-12-31T11:00 2027-12-31T11:00'],
  ['0 0 29 2 *', 'UTC', '2025-01-01T00:00', '2028-02-29T00:00 2032-02-29T00:00 2036-02-29T00:00'],
  ['0 0 30 2 *', 'UTC', '2025-01-01T00:00', ''],
  ['@every 1.5h', 'UTC', '2025-01-01T00:07', '2025-01-01T01:37 2025-01-01T03:07 2025-01-01T04:37'],
];

describe('a schedule', () => {
  it.each(TICKS)('%s in %s fires as in Kubernetes', (text, zone, start, expected) => {
    const schedule = parseCron(text, zone);
    let last = at(start);
    if (!expected) {
      expect(schedule.next(last)).toBeUndefined();
      expect(schedule.latest(last, at('2040-01-01T00:00'))).toBeUndefined();
    }
    for (const tick of expected.split(' ').filter(Boolean).map(at)) {
      expect(schedule.next(last)).toBe(tick);
      expect(schedule.latest(at(start), tick)).toBe(tick);
      expect(schedule.latest(at(start), tick + 59_999)).toBe(tick);
      expect(schedule.latest(at(start), tick - 1)).toBe(last === at(start) ? undefined : last);
      last = tick;
    }
  });

  it('finds the latest tick in a century of minutes', () => {
    expect(parseCron('* * * * *', 'Europe/Berlin').latest(0, at('2070-05-05T05:05:55'))).toBe(at('2070-05-05T05:05'));
  });

  it.each([
    ['* * * *', 'needs 5 fields'],
    ['0 * * * * *', 'needs 5 fields'],
    ['* * * * 7', 'outside 0-6'],
    ['* * L * *', 'is not a number, a name, a range or a step'],
    ['* * * * 1#2', 'is not a number, a name, a range or a step'],
    ['5-1 * * * *', 'ends before'],
    ['*/0 * * * *', 'step of 0'],
    ['@reboot', '@hourly'],
    ['@every 1d', 'not a duration'],
    ['TZ=UTC * * * * *', 'Set timeZone'],
    ['CRON_TZ=UTC * * * * *', 'Set timeZone'],
    [`${'1,'.repeat(600)} * * * *`, 'longer than'],
  ])('refuses bad text, case %#', (text, why) => {
    expect(() => parseCron(text)).toThrow(why);
  });

  it.each(['Mars/Olympus', 'Local', '', '+01:00', 'europe/berlin'])('refuses the zone "%s"', (zone) => {
    expect(() => parseCron('@daily', zone)).toThrow('not a time zone');
  });

  it('looks back and ahead by any span', () => {
    const schedule = parseCron('@daily', 'Europe/Berlin');
    expect(schedule.latest(-1e30, at('2030-01-01T12:00'))).toBe(at('2029-12-31T23:00'));
    expect(schedule.latest(1e30, at('2030-01-01T12:00'))).toBeUndefined();
  });

  it('refuses a zone of any length', () => {
    expect(() => parseCron('@daily', 'A/'.repeat(5e6))).toThrow('not a time zone');
  });
});
