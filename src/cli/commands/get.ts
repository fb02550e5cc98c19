import { type OptionalRepoFlags, fleetReaderFor } from '../../admin/repository.js';
import type { LabelQuery } from '../../api/kubernetes/label-query.js';
import { didYouMean } from '../../base/suggest.js';
import { formatTable } from '../../base/table.js';
import { UsageError } from '../../base/usage-error.js';
import { type RowQuery, type SelectedRows, selectRows } from '../../status/get/select.js';
import { qualifiedName, tableOf } from '../../status/get/table.js';
import { readFleet } from '../../status/read/read-fleet.js';
import { stalenessWarnings } from '../../status/read/warnings.js';
import { printData, say } from '../output.js';

export interface GetFlags extends OptionalRepoFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly cluster?: string;
  readonly selector?: LabelQuery;
  readonly output: string;
}

export async function get(what: string, given: string | undefined, flags: GetFlags): Promise<void> {
  const query = queryFrom(what, given, flags);
  const live = await readFleet(await fleetReaderFor(flags));
  const context = { ...live, now: Date.now(), cluster: flags.cluster };
  const { clusters } = live.fleet;
  if (flags.cluster !== undefined && !clusters.has(flags.cluster))
    throw new Error(`The fleet has no cluster "${flags.cluster}".${didYouMean(flags.cluster, clusters.names)}`);
  for (const line of stalenessWarnings(live, context.now)) say(line);
  print(selectRows(query, context), query, flags.output);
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

function print({ rows, tables }: SelectedRows, { words, name, namespace }: RowQuery, output: string): void {
  const [only, another] = rows;
  if (output === 'json' || output === 'yaml') {
    const isSingle = name !== undefined && words.length === 1 && only && !another;
    printData(isSingle ? only.view : { apiVersion: 'v1', kind: 'List', items: rows.map(({ view }) => view) }, output);
  } else if (!only) {
    say(`No resources found${namespace === undefined ? '' : ` in the namespace ${namespace}`}.`);
  } else if (output === 'name') {
    process.stdout.write(formatTable(rows.map((row) => [qualifiedName(row)])));
  } else {
    process.stdout.write(tables.map((list) => tableOf(list, output === 'wide', words.length > 1)).join('\n'));
  }
}
