import type { CronState, SkippedTicks } from '../../../api/ledger/ledger.js';
import { CLOCK_TOLERANCE_MS, SHORTEST_SKIP_MS, periodContains, trimSkipped } from '../../../api/ledger/skipped-time.js';
import type { CronSchedule } from '../../../base/cron/schedule.js';

const DAY = 86_400_000;

/** Ticks up to this time have fired or were passed over, but for those in `skipped`. */
export const reachedBy = ({ since = 0, lastTick = 0 }: CronState): number => Math.max(since, lastTick);

/** The stretch that the hub is firing in, if that is not the time after its last tick. */
export const resumedAt = ({ skipped }: CronState, now: number): SkippedTicks | undefined =>
  skipped?.find((period) => period.state === 'Resumed' && periodContains(period, now));

/** Only ticks later than this may fire now. */
export const firesAfter = (state: CronState, now: number): number => resumedAt(state, now)?.after ?? reachedBy(state);

/**
 * Lets a CronJob go on when the clock is back in a stretch that it skipped. `startedAt` is when its latest Job started,
 * by that cluster's clock.
 */
export function withClockAt(state: CronState, now: number, startedAt: number | undefined): CronState {
  if (now >= reachedBy(state) - CLOCK_TOLERANCE_MS) return state;
  const skipped = state.skipped ?? guessSkipped(state, now);
  const period = skipped.find(({ after = -Infinity, before }) => after < now && now < before - CLOCK_TOLERANCE_MS);
  if (!period || period.state === 'Resumed') return state;
  if (period.state === 'Unwatched' && !isPlausible(period, state, now, startedAt)) return state;
  // An older tick fires only after a jump that no drift explains, so that a clock which dips fires nothing.
  const takesAll = period.state === undefined && period.before - now > DAY;
  const parts: SkippedTicks[] = takesAll
    ? [{ ...period, state: 'Resumed' }]
    : [
        { ...period, before: now },
        { after: now, before: period.before, state: 'Resumed' },
      ];
  return { ...state, skipped: trimSkipped([...skipped.filter((each) => each !== period), ...parts]) };
}

/** Release 0.1.0 kept no such record. What it is known to have fired bounds the stretch. */
function guessSkipped({ since = 0, lastTick = since, jobs }: CronState, now: number): SkippedTicks[] {
  const known = [since, lastTick, ...jobs.map(({ tick }) => tick)].sort((a, b) => a - b);
  const [after, before = now] = [known.findLast((time) => time <= now), known.find((time) => time > now)];
  return before - now > SHORTEST_SKIP_MS ? [{ after, before, state: 'Unwatched' }] : [];
}

/** Someone else may have fired these ticks, so this clock must not be the one that is wrong. */
function isPlausible({ after }: SkippedTicks, state: CronState, now: number, startedAt: number | undefined): boolean {
  const witness = startedAt ?? (after === undefined ? (state.lastSuccess ?? state.lastTick) : undefined);
  return (witness ?? -Infinity) <= now + CLOCK_TOLERANCE_MS;
}

/** Records a tick as fired, and the ticks that it passes over as skipped. */
export function withTick(state: CronState, tick: number, schedule: CronSchedule, now: number): CronState {
  const [resumed, after] = [resumedAt(state, now), firesAfter(state, now)];
  const passesOver = tick - after > SHORTEST_SKIP_MS && (schedule.next(after) ?? tick) < tick;
  const skipped = trimSkipped([
    ...(state.skipped ?? []).filter((period) => period !== resumed),
    ...(passesOver ? [{ after, before: tick }] : []),
    ...(resumed ? [{ ...resumed, after: tick }] : []),
  ]);
  return { ...state, lastTick: Math.max(state.lastTick ?? tick, tick), skipped };
}

/**
 * The hub begins to fire a CronJob. If this clock has been set back by `behindMs` it may be the wrong one, so the time
 * up to the other clock's is entered as skipped: whichever is right, no tick from before this moment fires.
 */
export function beginning(state: CronState, from: number, behindMs: number): CronState {
  const { lastTick, skipped = [] } = state;
  // From an earlier spell of the hub's, under a clock that was ahead.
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
