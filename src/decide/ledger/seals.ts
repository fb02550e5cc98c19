import type { Ledger } from '../../api/ledger/ledger.js';
import { sameJson } from '../../base/json.js';
import { writeSeals } from '../../state/seal-folders.js';
import { sealsSchema } from '../../state/seals.js';
import { type LedgerSection, noTimes, sameEntries } from './section.js';

/** The hub fills this section in after `decide`, and seals everything again after a recovery. */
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
