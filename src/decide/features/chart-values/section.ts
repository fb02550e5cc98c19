import { z } from 'zod';
import {
  type AllChartValues,
  type ChartValues,
  type StoredHashKey,
  chartValuesKey,
} from '../../../api/ledger/chart-values.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { chartOf } from '../../../api/source/chart.js';
import { digest, sameJson } from '../../../base/json.js';
import { cachedFile, jsonFile, stored } from '../../../state/ledger-storage.js';
import { type LedgerSection, type RecoveryEvidence, noTimes, sameEntries } from '../../ledger/section.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** The hub adds to these before `decide`, which reads no ciphertext, and drops what nothing needs. */
    readonly chartValues?: AllChartValues;
    /** The hub sets this before `decide`, too. */
    readonly hashKey?: StoredHashKey;
  }
}

const FOLDER = 'chart-values';

const schema: z.ZodType<ChartValues> = z.object({
  chart: z.string(),
  cluster: z.string(),
  recipient: z.string(),
  lineage: z.object({ id: z.string(), replaces: z.array(z.string()) }),
  adopted: stored.text,
  revisions: z.array(z.object({ id: z.string(), ciphertext: z.string(), isSuperseded: stored.flag })),
});

export const chartValuesSection: LedgerSection<Ledger['chartValues']> = {
  empty: () => undefined,
  equal: sameEntries(sameJson),
  storage: {
    recordFolder: FOLDER,
    write: (all, store) => ({
      files: Array.from(all?.values() ?? [], (values) =>
        cachedFile(store, values, () =>
          jsonFile(store, [FOLDER, digest(values.chart), `${digest(values.cluster)}.json`], values),
        ),
      ),
    }),
    read: (tree) => allOf(tree.readFolder(FOLDER, schema)),
  },
  recover: recoverValues,
  shiftTimes: noTimes,
};

export const hashKeySection: LedgerSection<Ledger['hashKey']> = {
  empty: () => undefined,
  equal: (before, after) => before?.ciphertext === after?.ciphertext,
  storage: { headerSchema: z.object({ recipient: z.string(), ciphertext: z.string() }).optional() },
  // The hub has read the key already, to load the source, and stores it again.
  recover: () => undefined,
  shiftTimes: noTimes,
};

export function allOf(records: readonly ChartValues[]): AllChartValues | undefined {
  return records.length > 0 ? new Map(records.map((each) => [chartValuesKey(each), each])) : undefined;
}

/**
 * A work branch has newer values than an outdated ledger, and the hub reads them from its sealed Works. The ledger's
 * are kept only where the branch has none, as after a failover away from the cluster.
 */
function recoverValues({ earlier, branches }: RecoveryEvidence): Ledger['chartValues'] {
  const isOnBranch = ({ chart, cluster }: ChartValues): boolean =>
    [...(branches.get(cluster)?.works.values() ?? [])].some(({ work }) => chartOf(work.manifest) === chart);
  return allOf([...(earlier?.chartValues?.values() ?? [])].filter((each) => !isOnBranch(each)));
}
