import type { RolloutWindow } from '../../../api/source/rollout.js';
import { parseCron } from '../../../base/cron/schedule.js';

/**
 * The next time at which one of the windows is open in a time zone. That is `now` if one is open or if there are no
 * windows, and Infinity if none will ever open.
 */
export function nextOpening(windows: readonly RolloutWindow[], timeZone: string | undefined, now: number): number {
  const openings = windows.map(({ schedule, durationMs }) => {
    const cron = parseCron(schedule, timeZone);
    return cron.latest(now - durationMs, now) === undefined ? (cron.next(now) ?? Infinity) : now;
  });
  return windows.length === 0 ? now : Math.min(...openings);
}
