import { z } from 'zod';
import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import type { Ledger, OrderRecord } from '../../../api/ledger/ledger.js';
import { sameJson } from '../../../base/json.js';
import { cachedFile, jsonFile, stored } from '../../../state/ledger-storage.js';
import { orderEntrySchema, orderPath } from '../../../state/order-files.js';
import { type LedgerSection, noTimes, sameEntries } from '../../ledger/section.js';

const FOLDER = 'ordering';

const recordSchema: z.ZodType<OrderRecord> = z.object({
  key: z.string(),
  groups: stored.list(orderEntrySchema.extend({ clusters: stored.clusters })),
});

export const orderingSection: LedgerSection<Ledger['ordering']> = {
  empty: () => undefined,
  equal: sameEntries(sameJson),
  storage: {
    recordFolder: FOLDER,
    write(ordering, store) {
      const records = [...(ordering?.values() ?? [])];
      return {
        files: records.map((record) =>
          cachedFile(store, record, () => jsonFile(store, [FOLDER, ...orderPath(record.key)], record)),
        ),
        clusterSets: records.flatMap(({ groups }) => groups.map(({ clusters }) => clusters)),
      };
    },
    read(tree): Map<ResourceKey, OrderRecord> | undefined {
      const records = tree.readFolder(FOLDER, recordSchema);
      return records.length > 0 ? new Map(records.map((record) => [record.key, record])) : undefined;
    },
  },
  // The decision that follows a recovery works the order out again. Only that of deletions under way is lost.
  recover: () => undefined,
  shiftTimes: noTimes,
};
