import type { Ledger, LedgerClock } from '../../api/ledger/ledger.js';
import {
  CLOCK_TOLERANCE_MS,
  SHORTEST_SKIP_MS,
  type SkippedPeriod,
  periodContains,
} from '../../api/ledger/skipped-time.js';
import type { DecisionInputs } from '../model/inputs.js';
import { type Move, type Moves, latestTimerStart, withStarts } from './start-times.js';

const DAY = 86_400_000;
/** When a hub that has just started, or whose clock has just jumped, finds a ledger this old, its clock is likely ahead. */
const LEAP_MS = 90 * DAY;
/** Two hubs whose clocks disagree would otherwise correct each other at every poll. */
const SET_BACK_GAP_MS = 3_600_000;
const SET_BACKS_KEPT = 4;
/** A set-back is final once the clock has run on for this many times its length. */
const FINAL_AFTER = 16;

export interface Timed {
  /** With its times as this clock would have written them. */
  readonly ledger: Ledger;
  /** This clock is behind the ledger's, and may not yet correct it. */
  readonly isHeld?: boolean;
  readonly wakeAt?: number;
  /** The clock that wrote the ledger was far ahead, or is unknown and may have been. */
  readonly distrustsFuture?: boolean;
}

interface ClockChange {
  readonly clock: LedgerClock;
  readonly moves?: Moves;
}

/**
 * Nothing tells a hub which of two clocks is right. So when the clock changes, every wait keeps the age that it had, and
 * the change is recorded so that it can be undone: a clock that was wrong neither ends a wait nor draws it out.
 */
export function onThisClock({ ledger, now, source, isClockSteady }: DecisionInputs): Timed {
  // Release 0.1.0 did not record its clock, and only a time in the future shows that it was ahead.
  const last = ledger.clock ?? { at: Math.max(now, latestTimerStart(ledger)) };
  const isBehind = /* mutant: clock-is-behind */ now < last.at - CLOCK_TOLERANCE_MS;
  const { setBackAt = -Infinity, leap } = last;
  if (isBehind && periodContains({ after: setBackAt, before: setBackAt + SET_BACK_GAP_MS }, now))
    return { ledger, isHeld: true, wakeAt: setBackAt + SET_BACK_GAP_MS };

  const undone = isBehind && leap && periodContains(leap, now + CLOCK_TOLERANCE_MS) ? leap : undefined;
  const { clock, moves } = isBehind ? setBack(last, now, undone) : forward(last, now, isClockSteady);
  const { rememberJobsMs } = source.fleet;
  const checkAt = nextCheck(ledger, clock.setBacks?.at(-1), isBehind ? now : last.at, rememberJobsMs);
  const checkedAt = checkAt !== undefined && now >= checkAt ? now : clock.checkedAt;
  const moved = { ...(moves ? withStarts(ledger, moves, last.at) : ledger), clock: { ...clock, checkedAt } };
  return {
    ledger: withoutExpiredRuns(moved, rememberJobsMs, moves?.record),
    wakeAt: checkedAt === now ? nextCheck(ledger, clock.setBacks?.at(-1), now, rememberJobsMs) : checkAt,
    distrustsFuture: !ledger.clock || undone !== undefined,
  };
}

/** A ledger that stood still for as long as the set-back would look as if the clock had jumped forward again. */
function nextCheck(ledger: Ledger, setBackMs = 0, from: number, memoryMs: number | undefined): number | undefined {
  if (setBackMs < SHORTEST_SKIP_MS) return undefined;
  const isTimed = (memoryMs !== undefined && ledger.remembered !== undefined) || latestTimerStart(ledger) > -Infinity;
  return isTimed ? from + setBackMs / 2 : undefined;
}

/** A time that is still in the past may have been written before the clock went wrong, and stays. */
function setBack(last: LedgerClock, now: number, undone: LedgerClock['leap']): ClockChange {
  const by = last.at - now;
  const record: Move = (time) => (time > now + CLOCK_TOLERANCE_MS ? Math.min(time - by, now) : time);
  const wait: Move = (time) => (undone && time < undone.before ? Math.min(time - lengthOf(undone), now) : record(time));
  const setBacks = [...(last.setBacks ?? []), by].slice(-SET_BACKS_KEPT);
  const leap = undone ? undefined : last.leap;
  return { clock: { ...last, at: now, setBacks, setBackAt: now, leap }, moves: { wait, record } };
}

/** A millisecond short, so that the waits which a leap has moved can be told from those that began after it. */
const lengthOf = ({ after, before }: Required<SkippedPeriod>): number => before - after - 1;

/** A jump forward that is as long as the last set-back undoes it. If the time did pass, waits only end later. */
function forward(last: LedgerClock, now: number, isSteady = false): ClockChange {
  const setBacks = [...(last.setBacks ?? [])];
  let by = 0;
  while (now - last.at >= by + (setBacks.at(-1) ?? Infinity) - CLOCK_TOLERANCE_MS) by += setBacks.pop() ?? 0;
  const open = setBacks.filter((length) => now - by < (last.setBackAt ?? now) + FINAL_AFTER * length);
  const clock = { ...last, at: now, setBacks: open.length > 0 ? open : undefined };
  const record: Move = (time) => (by > 0 ? Math.min(time + by, now) : time);
  if (isSteady || now - last.at - by <= LEAP_MS) return { clock, moves: by > 0 ? { wait: record, record } : undefined };
  const leap = { after: last.at, before: now };
  const wait: Move = (time) => Math.min(time + lengthOf(leap), now);
  return { clock: { ...clock, leap }, moves: { wait, record } };
}

/**
 * Each sweep deletes what had expired by the one before, and sweeps are a whole period apart. So a clock that is ahead
 * deletes nothing early unless it stays wrong for that long.
 */
function withoutExpiredRuns(
  ledger: Ledger & { clock: LedgerClock },
  memoryMs: number | undefined,
  move: Move | undefined,
): Ledger {
  if (memoryMs === undefined) return ledger;
  const { clock } = ledger;
  const remembered = move ? ledger.remembered?.withTimes(move) : ledger.remembered;
  const sweptAt = clock.sweptAt === undefined ? clock.at : (move?.(clock.sweptAt) ?? clock.sweptAt);
  if (clock.at < sweptAt + memoryMs) return { ...ledger, remembered, clock: { ...clock, sweptAt } };
  const kept = remembered?.withoutRemovedBy(sweptAt - memoryMs).orNothing;
  return { ...ledger, remembered: kept, clock: { ...clock, sweptAt: clock.at } };
}
