import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetSettings } from '../../api/source/source.js';
import type { ClockShift, TimeShift } from '../model/clock.js';
import { SECTION_NAMES, mapSections, sectionOf } from '../sections.js';

/** Translates the times in every section of a ledger to another clock. */
export function shiftLedger(ledger: Ledger, shift: ClockShift): Ledger {
  return { ...ledger, ...mapSections((section, name) => section.shiftTimes(ledger[name], shift)) };
}

/** The latest time from which anything in the ledger is counted, or -Infinity if no timer is running. */
export function latestTimerStart(ledger: Ledger): number {
  let latest = -Infinity;
  const note: TimeShift = (time) => {
    latest = Math.max(latest, time);
    return time;
  };
  shiftLedger(ledger, { timer: note, timestamp: note, decidedAt: Infinity });
  return latest;
}

/** Whether a jump of the clock would affect anything in the ledger. */
export function hasTimers(ledger: Ledger, settings: FleetSettings): boolean {
  const expires = SECTION_NAMES.some((name) => sectionOf(name).expires?.(ledger[name], settings));
  return expires || latestTimerStart(ledger) > -Infinity;
}
