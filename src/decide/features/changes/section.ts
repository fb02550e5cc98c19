import { z } from 'zod';
import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { CommitChanges } from '../../../api/ledger/commit-changes.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { cachedFile, jsonFile, stored } from '../../../state/ledger-storage.js';
import { type LedgerSection, noTimes, sameDigest, sameEntries } from '../../ledger/section.js';

const FOLDER = 'changes';
const { flag, count, list } = stored;
const clusters = stored.clusters.optional();

const strings = z.record(z.string(), z.string());

const recordSchema: z.ZodType<CommitChanges> = z.object({
  commit: z.string(),
  sequence: count,
  everything: flag,
  joined: clusters,
  rollouts: list(z.string()).optional(),
  changed: list(z.object({ resources: list(z.string()), except: clusters, removed: clusters, indirect: flag })),
  deleted: list(z.object({ resources: list(z.string()), labels: strings, annotations: strings })).optional(),
  rulesSequence: count.optional(),
  blocked: list(z.object({ resource: z.string(), digest: z.string() })).optional(),
} satisfies Record<keyof CommitChanges, z.ZodType>);

/** The sets that a record refers to by id. A set of one cluster is stored as that cluster's name. */
export function clusterSetsOf({ joined, changed }: CommitChanges): ClusterSet[] {
  const sets = new Set([joined, ...changed.flatMap(({ except, removed }) => [except, removed])]);
  return [...sets].filter((set): set is ClusterSet => set !== undefined && set.size !== 1);
}

export const changesSection: LedgerSection<Ledger['changes']> = {
  empty: () => undefined,
  equal: sameEntries(sameDigest),
  storage: {
    recordFolder: FOLDER,
    write(changes, store) {
      const records = [...(changes?.values() ?? [])];
      return {
        files: records.map((record) =>
          cachedFile(store, record, () => jsonFile(store, [FOLDER, `${record.sequence}.json`], record)),
        ),
        clusterSets: records.flatMap(clusterSetsOf),
      };
    },
    read(tree) {
      const records = tree.readFolder(FOLDER, recordSchema).sort((a, b) => a.sequence - b.sequence);
      return records.length > 0 ? new Map(records.map((record) => [record.commit, record])) : undefined;
    },
  },
  // An outdated copy lacks the latest commits, so the commit in force answers for everything.
  recover: () => undefined,
  shiftTimes: noTimes,
};
