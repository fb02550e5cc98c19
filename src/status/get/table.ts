import { groupKindOf } from '../../api/kubernetes/identity.js';
import { formatTable } from '../../base/table.js';
import type { Cells } from './cells.js';
import type { ListRow } from './row.js';

/** The columns that are left out if they are empty in every row. */
const OPTIONAL = ['READY', 'STATE', 'REASON', 'MESSAGE'];

/** `deployment.apps/web`, as kubectl writes it. */
export function qualifiedName({ view }: ListRow): string {
  return `${groupKindOf(view).toLowerCase()}/${view.metadata.name}`;
}

/** `qualified` adds the kind to each name, as kubectl does when it lists several kinds. */
export function tableOf(rows: readonly ListRow[], wide: boolean, qualified: boolean): string {
  const cells = rows.map((row): Cells => ({
    ...row.cells,
    ...(qualified && 'NAME' in row.cells && { NAME: qualifiedName(row) }),
    ...(wide && row.wide),
  }));
  return tableOfCells(cells);
}

export function tableOfCells(cells: readonly Cells[]): string {
  const isShown = (column: string): boolean => !OPTIONAL.includes(column) || cells.some((row) => row[column]);
  const given = [...new Set(cells.flatMap((row) => Object.keys(row)))].filter(isShown);
  // MESSAGE is the widest column, so it goes last.
  const columns = [
    ...given.filter((column) => column !== 'MESSAGE'),
    ...given.filter((column) => column === 'MESSAGE'),
  ];
  return formatTable([columns, ...cells.map((row) => columns.map((column) => row[column] ?? ''))]);
}
