import { z } from 'zod';
import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import type { Ledger, OrderRecord } from '../../../api/ledger/ledger.js';
import { groupBy } from '../../../base/collections.js';
import { sameJson } from '../../../base/json.js';
import { cachedFile, jsonFile, stored } from '../../../state/ledger-storage.js';
import { type OrderFile, orderEntrySchema, orderPath } from '../../../state/order-files.js';
import { type LedgerSection, type RecoveryEvidence, noTimes, sameEntries } from '../../ledger/section.js';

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
  recover: recoverOrdering,
  shiftTimes: noTimes,
};

/** The next decision works the order out again, except for that of the resources which have left the source. */
function recoverOrdering({ branches }: RecoveryEvidence): Ledger['ordering'] {
  const files = [...branches].flatMap(([cluster, { order }]) =>
    [...(order?.values() ?? [])].map((file) => ({ cluster, file })),
  );
  const records = new Map<ResourceKey, OrderRecord>();
  for (const alike of groupBy(files, ({ file }) => file.oid).values()) {
    const { key, oid, ...entry } = alike[0]?.file as OrderFile;
    const group = { ...entry, clusters: ClusterSet.of(alike.map(({ cluster }) => cluster)) };
    records.set(key, { key, groups: mergeGroups([...(records.get(key)?.groups ?? []), group]) });
  }
  return records.size > 0 ? records : undefined;
}
