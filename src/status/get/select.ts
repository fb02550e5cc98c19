import { keyOf } from '../../api/kubernetes/identity.js';
import { type LabelQuery, matchesQuery } from '../../api/kubernetes/label-query.js';
import { didYouMean } from '../../base/suggest.js';
import { listRows } from './listing.js';
import type { ListRow, ListingInputs } from './row.js';

export interface RowQuery {
  /** The kinds or lists, as the user wrote them. */
  readonly words: readonly string[];
  readonly name?: string;
  readonly namespace?: string;
  readonly selector?: LabelQuery;
}

export interface SelectedRows {
  readonly rows: readonly ListRow[];
  /** The same rows, split into one table for each requested kind. A kind with no rows has no table. */
  readonly tables: readonly (readonly ListRow[])[];
  /** The error, if a name is given and nothing has it. */
  readonly notFound?: string;
}

/** The rows that `gitmada get` prints. */
export function selectRows({ words, name, namespace, selector }: RowQuery, context: ListingInputs): SelectedRows {
  const isWanted = (row: ListRow, word: string): boolean =>
    (namespace === undefined || isIn(row, namespace, word)) &&
    (!selector || matchesQuery(selector, labelsOf(row, context)));
  const lists = words.map((word) => listRows(word, context).filter((row) => isWanted(row, word)));
  const rows = name === undefined ? lists.flat() : named(lists.flat(), name);
  const chosen = new Set(rows);
  const tables = lists.map((list) => list.filter((row) => chosen.has(row))).filter((list) => list.length > 0);
  if (name === undefined || rows.length > 0) return { rows, tables };
  const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
  const names = lists.flat().map(({ view }) => view.metadata.name);
  return { rows, tables, notFound: `${words.join()} "${name}" not found${where}.${didYouMean(name, names)}` };
}

/**
 * Whether a row matches `-n`. As in kubectl, a cluster-scoped kind ignores it. A binding or a Work also matches the
 * namespace of its resource.
 */
function isIn({ view, about }: ListRow, namespace: string, word: string): boolean {
  const own = view.metadata.namespace ?? (/^bindings?$/i.test(word) ? undefined : namespace);
  return own === namespace || about?.namespace === namespace;
}

/** The labels that `-l` matches. A binding or a Work has those of its resource. */
function labelsOf({ view, about }: ListRow, { source }: ListingInputs): Record<string, string> {
  const template = about && source.templates.get(keyOf(about));
  return { ...template?.variants[0].manifest.metadata.labels, ...view.metadata.labels };
}

/** The rows with this name. If several namespaces have it, `default` is preferred, and otherwise all are returned. */
function named(rows: readonly ListRow[], name: string): ListRow[] {
  const exact = rows.filter(({ view }) => view.metadata.name === name);
  const found = exact.length > 0 ? exact : rows.filter(({ about }) => about?.name === name);
  const inDefault = found.filter(({ view }) => view.metadata.namespace === 'default');
  const clusterWide = found.filter(({ view }) => view.metadata.namespace === undefined);
  return inDefault.length > 0 ? [...inDefault, ...clusterWide] : found;
}
