import { groupKindOf } from '../../api/kubernetes/identity.js';
import { formatTable } from '../../base/table.js';
import type { ListRow } from './row.js';

/** `deployment.apps/web`, as kubectl writes it. */
export function qualifiedName({ view }: ListRow): string {
  return `${groupKindOf(view).toLowerCase()}/${view.metadata.name}`;
}

/** `qualified` adds the kind to each name, as kubectl does when it lists several kinds. */
export function tableOf(rows: readonly ListRow[], wide: boolean, qualified: boolean): string {
  const cells = rows.map((row): ListRow['cells'] => ({
    ...row.cells,
    ...(qualified && 'NAME' in row.cells && { NAME: qualifiedName(row) }),
    ...(wide && row.wide),
  }));
  // MESSAGE is the widest column, so it goes last. It is left out if no row has a message.
  const columns = [...new Set(cells.flatMap((row) => Object.keys(row)))].filter((column) => column !== 'MESSAGE');
  if (cells.some((row) => row.MESSAGE)) columns.push('MESSAGE');
  return formatTable([columns, ...cells.map((row) => columns.map((column) => row[column] ?? ''))]);
}
