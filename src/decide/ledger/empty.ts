import type { Ledger } from '../../api/ledger/ledger.js';
import { mapSections } from '../sections.js';

/** The ledger of a fleet before its first decision. It is never stored. */
export function emptyLedger(fleetId: string): Ledger {
  return { fleetId, epoch: 1, sequence: 0, ...mapSections((section) => section.empty()) };
}
