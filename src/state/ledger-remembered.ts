import { RememberedRuns } from '../api/ledger/remembered-runs.js';
import { tryParseJson } from '../base/json.js';
import { LineTable, type TableFile, linesOf } from '../base/sorted-lines.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry, listFiles } from '../git/trees.js';
import { StateError, checked } from './format.js';
import { runResultSchema } from './ledger-schema.js';

const RUNS = 'remembered-runs';
const RESULTS = 'remembered-results';
const RUN_LINE = /^[0-9a-f]{20} \d{1,15} ([0-9a-f]{12})$/;
const RESULT_LINE = /^([0-9a-f]{12}) (\{.*\})$/s;

const written = new WeakMap<TableFile, Oid>();

/** A file that has not changed since the last ledger is not hashed again. */
export function rememberedFiles(store: ObjectStore, remembered = RememberedRuns.NONE): { path: string[]; oid: Oid }[] {
  const filesOf = (folder: string, { files }: LineTable): { path: string[]; oid: Oid }[] =>
    [...files].map(([prefix, file]) => {
      const known = written.get(file);
      const oid = known && store.has(known) ? known : store.writeBlob(file.text);
      written.set(file, oid);
      return { path: [folder, `${prefix || 'all'}.txt`], oid };
    });
  return [...filesOf(RUNS, remembered.runs), ...filesOf(RESULTS, remembered.results)];
}

function readLines(store: ObjectStore, tree: Oid, name: string): string[] {
  const folder = findEntry(store, tree, name);
  const files = folder ? listFiles(store, folder.oid) : [];
  if (new Set(files.map(({ oid }) => oid)).size < files.length)
    throw new StateError('Malformed', `${name} holds one file twice`);
  return files.flatMap(({ path, oid }) => {
    const text = store.readBlob(oid).toString();
    if (!text.endsWith('\n')) throw new StateError('Malformed', `${name}/${path} is cut off`);
    return linesOf(text);
  });
}

/** Reads them whole, or throws a StateError: a run that was passed over would be run again. */
export function readRemembered(store: ObjectStore, tree: Oid): RememberedRuns | undefined {
  const [runs, results] = [readLines(store, tree, RUNS), readLines(store, tree, RESULTS)];
  const resultIds = new Set(
    results.map((line) => {
      const [, id = '', json = ''] = RESULT_LINE.exec(line) ?? [];
      checked(`A line of ${RESULTS}`, runResultSchema, tryParseJson(json));
      return id;
    }),
  );
  const bad = runs.find((line) => !resultIds.has(RUN_LINE.exec(line)?.[1] ?? ''));
  if (bad !== undefined) throw new StateError('Malformed', `${RUNS} has a malformed line: ${bad.slice(0, 60)}`);
  return new RememberedRuns(LineTable.of(runs), LineTable.of(results)).orNothing;
}
