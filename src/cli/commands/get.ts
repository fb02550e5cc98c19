import { type OptionalRepoFlags, fleetReaderFor } from '../../admin/repository.js';
import type { LabelQuery } from '../../api/kubernetes/label-query.js';
import { didYouMean } from '../../base/suggest.js';
import { formatTable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { Cells } from '../../status/get/cells.js';
import { listingContext } from '../../status/get/listing.js';
import type { ListingInputs } from '../../status/get/row.js';
import { type RowQuery, type SelectedRows, selectRows } from '../../status/get/select.js';
import { qualifiedName, tableOf, tableOfCells } from '../../status/get/table.js';
import { eventCells } from '../../status/get/unreported/events.js';
import { type UnreportedKind, unreportedKind } from '../../status/get/unreported/kinds.js';
import { workloadCells } from '../../status/get/unreported/workloads.js';
import { DecisionLog } from '../../status/history/decision-log.js';
import { overviewOf } from '../../status/overview/overview.js';
import { readFleet } from '../../status/read/read-fleet.js';
import { stalenessWarnings } from '../../status/read/warnings.js';
import { FleetWatcher } from '../../status/read/watcher.js';
import { printData, say } from '../output.js';

export interface GetFlags extends OptionalRepoFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly cluster?: string;
  readonly selector?: LabelQuery;
  readonly output: string;
}

/** kubectl's category `all`. */
const ALL = ['pods', 'svc', 'ds', 'deploy', 'rs', 'sts', 'hpa', 'cronjobs.batch', 'jobs.batch'];

const STAND_INS = {
  workloads: { some: 'These are the workloads and Jobs that own them.', none: 'No workload or Job matches.' },
  events: {
    some: "These are the hub's recent decisions, and what is failing or waiting now.",
    none: 'Nothing that matches has changed recently, or is failing or waiting.',
  },
};

const isTable = (output: string): boolean => output === 'table' || output === 'wide';

export async function get(what: string, given: string | undefined, flags: GetFlags): Promise<void> {
  const query = queryFrom(what, given, flags);
  const reader = await fleetReaderFor(flags);
  const live = await readFleet(reader);
  const inputs = { ...live, now: Date.now(), cluster: flags.cluster };
  const { clusters } = live.fleet;
  if (flags.cluster !== undefined && !clusters.has(flags.cluster))
    throw new Error(`The fleet has no cluster "${flags.cluster}".${didYouMean(flags.cluster, clusters.names)}`);
  for (const line of stalenessWarnings(live, inputs.now)) say(line);

  const selected = selectRows(
    { ...query, words: query.words.flatMap((word) => (word === 'all' ? ALL : word)) },
    inputs,
  );
  const isNamedOne = query.name !== undefined && selected.rows.length > 0;
  const unreported = isNamedOne
    ? []
    : query.words.flatMap((word) => (word === 'all' ? [] : (unreportedKind(word, live.source) ?? [])));
  const standIns = await explainUnreported(unreported, flags.output, (kind) =>
    standInTable(kind, reader, query, inputs),
  );
  // A resource can exist and have no events.
  const showsEvents = isTable(flags.output) && unreported.some(({ standIn }) => standIn === 'events');
  if (selected.notFound !== undefined && standIns.length === 0 && !showsEvents) throw new Error(selected.notFound);
  print(selected, standIns, query, flags.output);
  if (selected.rows.length === 0 && unreported.length === 0 && !['json', 'yaml'].includes(flags.output))
    say(`No resources found${query.namespace === undefined ? '' : ` in the namespace ${query.namespace}`}.`);
}

/** Returns the tables that stand in for these kinds. Output for scripts has none, and gets only a note on stderr. */
async function explainUnreported(
  kinds: readonly UnreportedKind[],
  output: string,
  tableFor: (kind: UnreportedKind) => Promise<string>,
): Promise<string[]> {
  const tables = new Set<string>();
  for (const kind of kinds) {
    if (kind.standIn && isTable(output)) tables.add(await tableFor(kind));
    else say(`${kind.note} ${kind.instead}`);
  }
  return [...tables].filter(Boolean);
}

/** Says what is shown in the place of a kind that agents do not report, and returns that table. It may be empty. */
async function standInTable(
  { standIn = 'workloads', note }: UnreportedKind,
  reader: FleetReader,
  query: RowQuery,
  inputs: ListingInputs,
): Promise<string> {
  const cells =
    standIn === 'events' ? await readEvents(reader, query, inputs) : workloadCells(query, listingContext(inputs));
  say(`${note} ${STAND_INS[standIn][cells.length > 0 ? 'some' : 'none']}`);
  return cells.length > 0 ? tableOfCells(cells) : '';
}

async function readEvents(reader: FleetReader, query: RowQuery, inputs: ListingInputs): Promise<Cells[]> {
  const observation = await new FleetWatcher(reader, 'main').observe();
  const { ledgerCommit, fleet } = observation;
  const decisions = ledgerCommit === undefined ? [] : await new DecisionLog(reader.remote.main).recent(ledgerCommit);
  // `get` is not told the source branch, so it cannot say whether the hub is behind.
  const { concerns } = overviewOf({ ...observation, tip: (fleet.ledger.refused ?? fleet.ledger.source)?.commit });
  return eventCells(decisions, concerns, query, listingContext(inputs));
}

function queryFrom(
  what: string,
  given: string | undefined,
  { selector, namespace, allNamespaces }: GetFlags,
): RowQuery {
  const [kinds = '', name = given, ...extra] = what.split('/');
  const words = [...new Set(kinds.split(','))];
  if (words.includes('') || extra.length > 0 || (what.includes('/') && given !== undefined))
    throw new UsageError('Write KIND, KIND NAME, KIND/NAME or KIND,KIND.');
  if (name !== undefined && selector) throw new UsageError('Give a name or --selector, not both.');
  return { words, name, selector, namespace: allNamespaces ? undefined : namespace };
}

function print(
  { rows, tables }: SelectedRows,
  standIns: readonly string[],
  { words, name }: RowQuery,
  output: string,
): void {
  const [only, another] = rows;
  const isOneKind = words.length === 1 && words[0] !== 'all';
  if (output === 'json' || output === 'yaml') {
    const isSingle = name !== undefined && isOneKind && only && !another;
    printData(isSingle ? only.view : { apiVersion: 'v1', kind: 'List', items: rows.map(({ view }) => view) }, output);
  } else if (output === 'name') {
    process.stdout.write(formatTable(rows.map((row) => [qualifiedName(row)])));
  } else {
    process.stdout.write(
      [...tables.map((list) => tableOf(list, output === 'wide', !isOneKind)), ...standIns].join('\n'),
    );
  }
}
