import type { Ledger } from '../../api/ledger/ledger.js';
import { sameJson } from '../../base/json.js';
import { writeSeals } from '../../state/seal-folders.js';
import { sealsSchema } from '../../state/seals.js';
import { type LedgerSection, noTimes, sameEntries } from './section.js';

/**
 * The copies of each Secret that are encrypted to single clusters. The hub fills this section in after `decide` has
 * returned. Recovery leaves it empty, so the hub then seals every Secret again.
 */
export const sealsSection: LedgerSection<Ledger['seals']> = {
  empty: () => undefined,
  equal: sameEntries(sameEntries(sameJson)),
  storage: {
    recordFolder: 'seals',
    write: (seals, store) => writeSeals(store, seals),
    read(tree) {
      const seals = tree.readFolder('seals', sealsSchema);
      return seals.length > 0 ? new Map(seals) : undefined;
    },
  },
  recover: () => undefined,
  shiftTimes: noTimes,
};
