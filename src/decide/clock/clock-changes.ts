import type { Ledger, LedgerClock } from '../../api/ledger/ledger.js';
import {
  CLOCK_TOLERANCE_MS,
  SHORTEST_SKIP_MS,
  type SkippedPeriod,
  periodContains,
} from '../../api/ledger/skipped-time.js';
import type { FleetSettings } from '../../api/source/source.js';
import type { AdjustedClock, ClockShift, TimeShift } from '../model/clock.js';
import type { DecisionInputs } from '../model/inputs.js';
import type { StageResult } from '../model/stage.js';
import { hasTimers, latestTimerStart, shiftLedger } from './start-times.js';

const DAY = 86_400_000;
/**
 * If a hub has just started or its clock has just jumped, and the last decision seems more than this long ago, the
 * hub's clock is probably ahead. The gap is then called a leap, and timers do not count it.
 */
const LEAP_MS = 90 * DAY;
/**
 * A set-back moves the ledger's times back, to match a hub clock that is behind them. It happens at most this often,
 * because two hubs whose clocks disagree would otherwise cause one at every poll.
 */
const SET_BACK_GAP_MS = 3_600_000;
const SET_BACKS_KEPT = 4;
/**
 * A jump forward can undo an earlier backward jump of the clock (a set-back), but only until the clock has run for this
 * many times the length of that set-back.
 */
const FINAL_AFTER = 16;

interface ClockChange {
  readonly clock: LedgerClock;
  readonly shift?: Pick<ClockShift, 'timer' | 'timestamp'>;
  /** The clock has gone back into the period that it earlier leapt over, which shows that the leap was an error. */
  readonly undoesLeap?: boolean;
}

/**
 * Translates the ledger's times to this hub's clock. A hub cannot tell which of two clocks is right. So after a jump
 * every timer keeps the age that it had, and the jump is recorded so that it can be undone. A clock that was wrong for
 * a while then neither ends a wait early nor prolongs it.
 */
export function adjustClock({ ledger, now, source, isClockSteady }: DecisionInputs): StageResult<AdjustedClock> {
  const decidedAt = ledger.clock?.at;
  // Release 0.1.0 did not record its clock. Only a timer that starts in the future shows that its clock was ahead.
  const last = ledger.clock ?? { at: Math.max(now, latestTimerStart(ledger)) };
  const isBehind = /* mutant: clock-is-behind */ now < last.at - CLOCK_TOLERANCE_MS;
  const { setBackAt = -Infinity } = last;
  if (isBehind && periodContains({ after: setBackAt, before: setBackAt + SET_BACK_GAP_MS }, now))
    return { value: { ledger, decidedAt, isDeferred: true }, wakeAt: setBackAt + SET_BACK_GAP_MS };

  const change = isBehind ? setBack(last, now) : moveForward(last, now, isClockSteady);
  const { checkedAt, wakeAt } = checkpoint(ledger, change.clock, isBehind ? now : last.at, source.fleet);
  const shift = change.shift && { ...change.shift, decidedAt: last.at, settings: source.fleet };
  const adjusted = { ...(shift ? shiftLedger(ledger, shift) : ledger), clock: { ...change.clock, checkedAt } };
  const distrustsFuture = !ledger.clock || change.undoesLeap;
  return { value: { ledger: adjusted, shift, decidedAt, distrustsFuture }, wakeAt };
}

/**
 * Decides when the hub must next commit a ledger just to record the time. After the clock was set back by some length,
 * `moveForward` takes a gap of that length between two commits for the clock jumping forward again, and would extend
 * every timer. So while any timer is running, a new `checkedAt` forces a commit every half of that length.
 */
function checkpoint(
  ledger: Ledger,
  { at: now, setBacks, checkedAt }: LedgerClock,
  lastDecidedAt: number,
  settings: FleetSettings,
): { checkedAt: number | undefined; wakeAt?: number } {
  const setBackMs = setBacks?.at(-1) ?? 0;
  if (setBackMs < SHORTEST_SKIP_MS || !hasTimers(ledger, settings)) return { checkedAt };
  const dueAt = lastDecidedAt + setBackMs / 2;
  if (now >= dueAt || checkedAt === now) return { checkedAt: now, wakeAt: now + setBackMs / 2 };
  return { checkedAt, wakeAt: dueAt };
}

/**
 * Handles a clock that is behind the ledger's. Times that now lie in the future are moved back. Past times stay, since
 * they may have been written before the clock went wrong. The exception is a clock that returns from a leap forward:
 * timers that the leap moved are moved back too.
 */
function setBack(last: LedgerClock, now: number): ClockChange {
  const by = last.at - now;
  const undone = last.leap && periodContains(last.leap, now + CLOCK_TOLERANCE_MS) ? last.leap : undefined;
  const timestamp: TimeShift = (time) => (time > now + CLOCK_TOLERANCE_MS ? Math.min(time - by, now) : time);
  const timer: TimeShift = (time) =>
    undone && time < undone.before ? Math.min(time - lengthOf(undone), now) : timestamp(time);
  const setBacks = [...(last.setBacks ?? []), by].slice(-SET_BACKS_KEPT);
  const clock = { ...last, at: now, setBacks, setBackAt: now, leap: undone ? undefined : last.leap };
  return { clock, shift: { timer, timestamp }, undoesLeap: undone !== undefined };
}

/**
 * How far a leap of the clock moves timers. It is one millisecond less than the leap, so that every moved timer starts
 * before the leap's end, and `setBack` can tell it from a timer that started after the leap.
 */
const lengthOf = ({ after, before }: Required<SkippedPeriod>): number => before - after - 1;

/**
 * Handles a clock that is not behind the ledger's. If the gap since the last decision is at least as long as the last
 * set-back, the clock is assumed to have been corrected, and times move forward again by that length. Should the
 * assumption be wrong, timers only end later, which is safe.
 */
function moveForward(last: LedgerClock, now: number, isSteady: boolean): ClockChange {
  const setBacks = [...(last.setBacks ?? [])];
  let by = 0;
  while (now - last.at >= by + (setBacks.at(-1) ?? Infinity) - CLOCK_TOLERANCE_MS) by += setBacks.pop() ?? 0;
  const reversible = setBacks.filter((length) => now - by < (last.setBackAt ?? now) + FINAL_AFTER * length);
  const clock = { ...last, at: now, setBacks: reversible.length > 0 ? reversible : undefined };
  const timestamp: TimeShift = (time) => (by > 0 ? Math.min(time + by, now) : time);
  if (isSteady || now - last.at - by <= LEAP_MS)
    return { clock, shift: by > 0 ? { timer: timestamp, timestamp } : undefined };
  const leap = { after: last.at, before: now };
  const timer: TimeShift = (time) => Math.min(time + lengthOf(leap), now);
  return { clock: { ...clock, leap }, shift: { timer, timestamp } };
}
