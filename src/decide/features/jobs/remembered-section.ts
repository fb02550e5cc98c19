import { z } from 'zod';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { RememberedRuns, type RunResult } from '../../../api/ledger/remembered-runs.js';
import { RUN_OUTCOMES, SHARE_STATES } from '../../../api/protocol/jobs.js';
import { tryParseJson } from '../../../base/json.js';
import { LineTable } from '../../../base/sorted-lines.js';
import { StateError, checked } from '../../../state/format.js';
import {
  type LedgerStore,
  type LedgerTree,
  type StoredFile,
  type StoredParts,
  cachedFile,
  stored,
} from '../../../state/ledger-storage.js';
import { shareCountsSchema } from '../../../state/shared-schemas.js';
import type { LedgerSection } from '../../ledger/section.js';
import { recoverRemembered } from './recovery.js';

declare module '../../../api/ledger/ledger.js' {
  interface Ledger {
    /** The runs of Jobs that have left the source. It stays the same object for as long as it does not change. */
    readonly remembered?: RememberedRuns;
  }
}

export const rememberedSection: LedgerSection<Ledger['remembered']> = {
  empty: () => undefined,
  equal: (before, after) => before === after,
  storage: { write: writeRemembered, read: readRemembered },
  recover: recoverRemembered,
  // The times of removal are used only for `rememberJobsFor`. Without that setting, a large table is not rewritten.
  shiftTimes: (remembered, { timestamp, settings }) =>
    settings?.rememberJobsMs === undefined ? remembered : remembered?.withTimes(timestamp),
  expires: (remembered, { rememberJobsMs }) => remembered !== undefined && rememberJobsMs !== undefined,
};

const RUNS = 'remembered-runs';
const RESULTS = 'remembered-results';
const RUN_LINE = /^[0-9a-f]{20} \d{1,15} ([0-9a-f]{12})$/;
const RESULT_LINE = /^([0-9a-f]{12}) (\{.*\})$/s;

const resultSchema: z.ZodType<RunResult> = z.object({
  outcome: z.enum(RUN_OUTCOMES).optional(),
  divided: stored.flag,
  whole: stored.flag,
  copies: stored.count.optional(),
  sealed: stored.flag,
  shares: stored.list(
    shareCountsSchema.pick({ succeeded: true, failed: true }).extend({
      clusters: stored.list(z.string()),
      ordinal: stored.count,
      copy: stored.count.optional(),
      completions: stored.count,
      state: z.enum(SHARE_STATES),
    }),
  ),
});

function writeRemembered(remembered: RememberedRuns | undefined, store: LedgerStore): StoredParts {
  const filesOf = (folder: string, { files }: LineTable): StoredFile[] =>
    Array.from(files, ([prefix, file]) => {
      const path = [folder, `${prefix || 'all'}.txt`];
      return { path, oid: cachedFile(store, file, () => ({ path, oid: store.writeBlob(file.text) })).oid };
    });
  const { runs, results } = remembered ?? RememberedRuns.NONE;
  return { files: [...filesOf(RUNS, runs), ...filesOf(RESULTS, results)] };
}

/** Throws a StateError at any bad line. Skipping the line instead would let that Job run a second time. */
function readRemembered(tree: LedgerTree): RememberedRuns | undefined {
  const [runs, results] = [tree.readLines(RUNS), tree.readLines(RESULTS)];
  const resultIds = new Set(
    results.map((line) => {
      const [, id = '', json = ''] = RESULT_LINE.exec(line) ?? [];
      checked(`A line of ${RESULTS}`, resultSchema, tryParseJson(json));
      return id;
    }),
  );
  const bad = runs.find((line) => !resultIds.has(RUN_LINE.exec(line)?.[1] ?? ''));
  if (bad !== undefined) throw new StateError('Malformed', `${RUNS} has a malformed line: ${bad.slice(0, 60)}`);
  return new RememberedRuns(LineTable.of(runs), LineTable.of(results)).orNothing;
}
