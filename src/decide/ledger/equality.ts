import type { Ledger } from '../../api/ledger/ledger.js';
import { SECTION_NAMES, sectionOf } from '../sections.js';

/** Whether two ledgers hold the same decisions. Their sequences are not compared. */
export function sameLedger(before: Ledger, after: Ledger): boolean {
  return (
    before.fleetId === after.fleetId &&
    before.epoch === after.epoch &&
    SECTION_NAMES.every((name) => sectionOf(name).equal(before[name], after[name]))
  );
}
