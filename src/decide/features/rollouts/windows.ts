import type { RolloutWindow } from '../../../api/source/rollout.js';
import { parseCron } from '../../../base/cron/schedule.js';

/** When one of the windows is next open in a time zone: `now` if one is, and Infinity if none ever will be. Without windows it is always open. */
export function nextOpening(windows: readonly RolloutWindow[], timeZone: string | undefined, now: number): number {
  const openings = windows.map(({ schedule, durationMs }) => {
    const cron = parseCron(schedule, timeZone);
    return cron.latest(now - durationMs, now) === undefined ? (cron.next(now) ?? Infinity) : now;
  });
  return windows.length === 0 ? now : Math.min(...openings);
}
