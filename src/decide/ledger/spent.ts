import { z } from 'zod';
import type { Ledger } from '../../api/ledger/ledger.js';
import { compareText } from '../../base/json.js';
import { jsonFile } from '../../state/ledger-storage.js';
import { takeRequests } from '../model/requests.js';
import { type LedgerSection, noTimes } from './section.js';

const FILE = 'spent.json';
const spentSchema = z.array(z.string());

export const spentSection: LedgerSection<Ledger['spent']> = {
  empty: () => new Set(),
  equal: (before, after) => before.size === after.size && [...after].every((each) => before.has(each)),
  storage: {
    write: (spent, store) => ({ files: [jsonFile(store, [FILE], [...spent].sort(compareText))] }),
    read: (tree) => new Set(tree.readFile(FILE, spentSchema)),
  },
  // A DeletionApproval or WorkloadRebalancer acts once, and is then recorded here as spent. Any that is in the source
  // may already have acted before the ledger was lost, so recovery counts all of them as spent.
  recover: ({ source, earlier }) => takeRequests({ source, ledger: earlier ?? { spent: new Set() } }).records.spent,
  shiftTimes: noTimes,
};
