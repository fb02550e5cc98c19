import type { OptionalRepoFlags } from '../../admin/source-folder.js';
import { formatDiagnostic } from '../../api/diagnostics.js';
import { groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { type LabelQuery, matchesQuery } from '../../api/kubernetes/label-query.js';
import { formatAge } from '../../base/duration.js';
import { didYouMean } from '../../base/suggest.js';
import { formatTable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import { listRows } from '../../status/get/listing.js';
import type { ListRow, ListingContext } from '../../status/get/row.js';
import { readFleet } from '../../status/read/read-fleet.js';
import { HEARTBEAT_GRACE_MS, overdueClusters } from '../../status/read/watcher.js';
import { printData, say } from '../output.js';
import { readerFrom } from './status.js';

export interface GetFlags extends OptionalRepoFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly cluster?: string;
  readonly selector?: LabelQuery;
  readonly output: string;
}

export async function get(what: string, given: string | undefined, flags: GetFlags): Promise<void> {
  const [kinds = '', name = given, ...extra] = what.split('/');
  const words = [...new Set(kinds.split(','))];
  if (words.includes('') || extra.length > 0 || (what.includes('/') && given !== undefined))
    throw new UsageError('Write KIND, KIND NAME, KIND/NAME or KIND,KIND.');
  if (name !== undefined && flags.selector) throw new UsageError('Give a name or --selector, not both.');
  const context = { ...(await readFleet(await readerFrom(flags))), now: Date.now(), cluster: flags.cluster };
  const { clusters } = context.fleet;
  if (flags.cluster !== undefined && !clusters.has(flags.cluster)) {
    throw new Error(`The fleet has no cluster "${flags.cluster}".${didYouMean(flags.cluster, clusters.names)}`);
  }
  warnOfStaleness(context);

  const namespace = flags.allNamespaces ? undefined : flags.namespace;
  const isWanted = (row: ListRow, word: string): boolean =>
    (namespace === undefined || isIn(row, namespace, word)) &&
    (!flags.selector || matchesQuery(flags.selector, labelsOf(row, context)));
  const lists = words.map((word) => listRows(word, context).filter((row) => isWanted(row, word)));
  const rows = name === undefined ? lists.flat() : named(lists.flat(), kinds, name, namespace);
  const [only, another] = rows;

  if (flags.output === 'json' || flags.output === 'yaml') {
    const single = name !== undefined && words.length === 1 && only && !another;
    printData(
      single ? only.view : { apiVersion: 'v1', kind: 'List', items: rows.map(({ view }) => view) },
      flags.output,
    );
  } else if (!only) {
    say(`No resources found${namespace === undefined ? '' : ` in the namespace ${namespace}`}.`);
  } else if (flags.output === 'name') {
    process.stdout.write(formatTable(rows.map((row) => [qualifiedName(row)])));
  } else {
    const chosen = new Set(rows);
    const tables = lists.map((list) => list.filter((row) => chosen.has(row))).filter((list) => list.length > 0);
    process.stdout.write(tables.map((list) => tableOf(list, flags.output === 'wide', words.length > 1)).join('\n'));
  }
}

/** As with kubectl, a kind without namespaces ignores -n. A binding or a Work is where its resource is, too. */
function isIn({ view, about }: ListRow, namespace: string, word: string): boolean {
  const own = view.metadata.namespace ?? (/^bindings?$/i.test(word) ? undefined : namespace);
  return own === namespace || about?.namespace === namespace;
}

/** A Work goes by the labels of the resource that it is for. */
function labelsOf({ view, about }: ListRow, { source }: ListingContext): Record<string, string> {
  const template = about && source.templates.get(keyOf(about));
  return { ...template?.variants[0].manifest.metadata.labels, ...view.metadata.labels };
}

/** `deployment.apps/web`, as kubectl writes it. */
function qualifiedName({ view }: ListRow): string {
  return `${groupKindOf(view).toLowerCase()}/${view.metadata.name}`;
}

function tableOf(rows: readonly ListRow[], wide: boolean, qualified: boolean): string {
  const cells = rows.map((row): ListRow['cells'] => ({
    ...row.cells,
    ...(qualified && 'NAME' in row.cells && { NAME: qualifiedName(row) }),
    ...(wide && row.wide),
  }));
  // The message is the longest cell, so it goes last, and only if there is one.
  const columns = [...new Set(cells.flatMap((row) => Object.keys(row)))].filter((column) => column !== 'MESSAGE');
  if (cells.some((row) => row.MESSAGE)) columns.push('MESSAGE');
  return formatTable([columns, ...cells.map((row) => columns.map((column) => row[column] ?? ''))]);
}

/** Without a namespace, one in `default` is meant if there is one. A name that several have gives them all. */
function named(rows: readonly ListRow[], word: string, name: string, namespace: string | undefined): ListRow[] {
  const exact = rows.filter(({ view }) => view.metadata.name === name);
  const found = exact.length > 0 ? exact : rows.filter(({ about }) => about?.name === name);
  if (found.length === 0) {
    const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
    throw new Error(
      `${word} "${name}" not found${where}.${didYouMean(
        name,
        rows.map(({ view }) => view.metadata.name),
      )}`,
    );
  }
  const inDefault = found.filter(({ view }) => view.metadata.namespace === 'default');
  const clusterWide = found.filter(({ view }) => view.metadata.namespace === undefined);
  return inDefault.length > 0 ? [...inDefault, ...clusterWide] : found;
}

export function warnOfStaleness(context: ListingContext): void {
  const { fleet, heartbeats, now } = context;
  const { refused, source } = fleet.ledger;
  if (refused) {
    say(`warning: the hub refuses the newest source, so this shows commit ${source?.commit.slice(0, 10)}.`);
    for (const diagnostic of refused.diagnostics.slice(0, 3)) say(`  ${formatDiagnostic(diagnostic)}`);
  }
  if (context.source.unavailableCharts)
    say(
      `warning: these Charts cannot be rendered here, so their resources may be missing: ${[...context.source.unavailableCharts].join(', ')}. "gitmada validate" says why.`,
    );
  const quiet = overdueClusters({ fleet, heartbeats }, now);
  if (quiet.size > 0)
    say(
      `warning: no heartbeat from ${quiet.toString()} for over ${formatAge(HEARTBEAT_GRACE_MS)}, so its status may be out of date.`,
    );
}
