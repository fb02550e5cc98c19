import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS, periodContains, trimSkipped } from '../../../api/ledger/skipped-time.js';
import type { CronSchedule } from '../../../base/cron/schedule.js';
import type { CronState, SkippedTicks } from './state.js';

// A tick is one scheduled time of a CronJob. A hub whose clock is ahead fires a tick from the future, and skips the
// ticks before it. The ledger records such skipped periods, so that their ticks can still fire once the clock is
// corrected, while no tick ever fires twice.

const DAY = 86_400_000;

/** Every tick up to this time has fired or been given up, except for the ticks in `skipped`. */
export const reachedBy = ({ since = 0, lastTick = 0 }: CronState): number => Math.max(since, lastTick);

/**
 * A clock that jumps ahead skips scheduled times. If the clock has since been set back into such a period, and the hub
 * has resumed firing in it, this returns the period.
 */
export const resumedAt = ({ skipped }: CronState, now: number): SkippedTicks | undefined =>
  skipped?.find((period) => period.state === 'Resumed' && periodContains(period, now));

/** Only ticks later than this may fire now. */
export const firesAfter = (state: CronState, now: number): number => resumedAt(state, now)?.after ?? reachedBy(state);

/**
 * If the clock is back in a period that the CronJob skipped, marks that period as resumed. `startedAt` is when the
 * CronJob's latest Job started, by the clock of that Job's cluster.
 */
export function withClockAt(state: CronState, now: number, startedAt: number | undefined): CronState {
  if (now >= reachedBy(state) - CLOCK_TOLERANCE_MS) return state;
  const skipped = state.skipped ?? guessSkipped(state, now);
  const period = skipped.find(({ after = -Infinity, before }) => after < now && now < before - CLOCK_TOLERANCE_MS);
  if (!period || period.state === 'Resumed') return state;
  if (period.state === 'Unwatched' && !isPlausible(period, state, now, startedAt)) return state;
  // If the period ends over a day from now, the clock was far ahead, so the whole period is resumed and a tick that was
  // missed in it can fire at once. Otherwise only the part after `now` is resumed, so that a small step back of the
  // clock does not fire an old tick.
  const resumesWhole = period.state === undefined && period.before - now > DAY;
  const parts: SkippedTicks[] = resumesWhole
    ? [{ ...period, state: 'Resumed' }]
    : [
        { ...period, before: now },
        { after: now, before: period.before, state: 'Resumed' },
      ];
  return { ...state, skipped: trimSkipped([...skipped.filter((each) => each !== period), ...parts]) };
}

/**
 * Ledgers from release 0.1.0 have no skipped periods. Guess one: the gap between the last tick that is known to have
 * fired before `now`, and the first one after `now`.
 */
function guessSkipped({ since = 0, lastTick = since, jobs }: CronState, now: number): SkippedTicks[] {
  const known = [since, lastTick, ...jobs.map(({ tick }) => tick)].sort((a, b) => a - b);
  const [after, before = now] = [known.findLast((time) => time <= now), known.find((time) => time > now)];
  return before - now > SHORTEST_SKIP_MS ? [{ after, before, state: 'Unwatched' }] : [];
}

/**
 * Whether to believe a clock that has gone back into an `Unwatched` period. A cluster, or a hub whose ledger was lost,
 * may already have fired that period's ticks. So the clock is not believed if a recorded time, such as the start of the
 * latest Job, is still in its future.
 */
function isPlausible({ after }: SkippedTicks, state: CronState, now: number, startedAt: number | undefined): boolean {
  const knownTime = startedAt ?? (after === undefined ? (state.lastSuccess ?? state.lastTick) : undefined);
  return (knownTime ?? -Infinity) <= now + CLOCK_TOLERANCE_MS;
}

/** Records a tick as fired, and any ticks between the previous one and this one as skipped. */
export function withTick(state: CronState, tick: number, schedule: CronSchedule, now: number): CronState {
  const [resumed, after] = [resumedAt(state, now), firesAfter(state, now)];
  const skipsTicks = tick - after > SHORTEST_SKIP_MS && (schedule.next(after) ?? tick) < tick;
  const skipped = trimSkipped([
    ...(state.skipped ?? []).filter((period) => period !== resumed),
    ...(skipsTicks ? [{ after, before: tick }] : []),
    ...(resumed ? [{ ...resumed, after: tick }] : []),
  ]);
  return { ...state, lastTick: Math.max(state.lastTick ?? tick, tick), skipped };
}

/**
 * Makes the hub fire a CronJob's ticks after `from`. `behindMs` is how far the hub's clock has been set back, and
 * either the old or the new time may be the right one. So `since` is set by the old time, and the gap between the two
 * is recorded as a resumed period. Ticks in the gap fire while the clock stays back, but not if it jumps forward again.
 */
export function startFiring(state: CronState, from: number, behindMs: number): CronState {
  const { lastTick, skipped = [] } = state;
  // `lastTick` is later than `from`, so the hub fired this CronJob earlier with a clock that was ahead. Normally no
  // tick before `lastTick` may fire. Keep the parts of the skipped periods that lie after `from`, so that their ticks
  // still can.
  if (lastTick !== undefined && lastTick > from) return { ...state, since: from, skipped: skippedFrom(skipped, from) };
  const periods: SkippedTicks[] = [{ after: lastTick, before: from, state: 'Unwatched' }];
  if (behindMs > 0) periods.push({ after: from, before: from + behindMs, state: 'Resumed' });
  return { ...state, since: from + behindMs, skipped: periods };
}

function skippedFrom(periods: readonly SkippedTicks[], time: number): SkippedTicks[] {
  return periods
    .filter(({ before }) => before > time)
    .map((period) => ({ ...period, after: Math.max(period.after ?? time, time) }));
}
