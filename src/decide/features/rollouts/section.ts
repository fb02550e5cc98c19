import { z } from 'zod';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { ADMITTED_CLUSTER_MARKS, ROLLOUT_STATES, type RolloutRecord } from '../../../api/source/rollout.js';
import { sameJson } from '../../../base/json.js';
import { folderEntry, inListFile, stored } from '../../../state/ledger-storage.js';
import { type LedgerSection, sameEntries, shiftEntries, shiftSince } from '../../ledger/section.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** How far each Rollout has come, by name. */
    readonly rollouts: ReadonlyMap<string, RolloutRecord>;
  }
}

const { text, flag, count } = stored;

const recordSchema: z.ZodType<RolloutRecord> = z.object({
  name: z.string(),
  revision: z.string(),
  basis: text,
  stable: z.object({ revision: text, basis: text, tree: stored.oid.optional() }).optional(),
  state: z.enum(ROLLOUT_STATES),
  stage: count,
  stageName: text,
  message: text,
  admitted: z.array(
    z.object({
      clusters: stored.clusters,
      since: z.number().optional(),
      mark: z.enum(ADMITTED_CLUSTER_MARKS).optional(),
    }),
  ),
  healthySince: z.number().optional(),
  proven: flag,
  recoveredAt: z.number().optional(),
});

/** The source trees of the Rollouts' last completed revisions. */
export function stableTrees(records: Iterable<RolloutRecord>): string[] {
  return [...new Set([...records].flatMap(({ stable }) => stable?.tree ?? []))];
}

export const rolloutsSection: LedgerSection<Ledger['rollouts']> = {
  empty: () => new Map(),
  equal: sameEntries(sameJson),
  storage: inListFile('rollouts.json', recordSchema, {
    keyOf: ({ name }) => name,
    isRequired: true,
    references(records, store) {
      // The ledger's tree includes the stable sources, so that they can be rendered after the source branch has moved
      // on.
      const trees = stableTrees(records).map((tree) => folderEntry(tree, tree));
      return {
        clusterSets: records.flatMap(({ admitted }) => admitted.map(({ clusters }) => clusters)),
        folders: trees.length > 0 ? [folderEntry('stable', store.writeTree(trees))] : [],
      };
    },
  }),
  // After the ledger is lost, only each Rollout's last completed revision is taken from an outdated copy of it. The
  // next decision works out the Rollout's progress from the work branches and reports.
  recover: ({ source, earlier, now }) =>
    new Map(
      source.rollouts.map(({ name }) => {
        const stable = earlier?.rollouts.get(name)?.stable;
        return [name, { name, revision: '', stable, state: 'Waiting', stage: 0, admitted: [], recoveredAt: now }];
      }),
    ),
  shiftTimes: shiftEntries(({ admitted, healthySince, recoveredAt, ...record }, shift) => ({
    ...record,
    admitted: admitted.map((each) => shiftSince(each, shift)),
    healthySince: healthySince === undefined ? undefined : shift.timer(healthySince),
    recoveredAt: recoveredAt === undefined ? undefined : shift.timer(recoveredAt),
  })),
};
