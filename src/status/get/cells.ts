import type { ClusterItem } from '../../kinds/interpreter.js';

/** The text of one table row, by column heading. */
export type Cells = Readonly<Record<string, string>>;

const MAX_LISTED = 4;

/** A list for a table cell: `a,b,c,d,+3`, or `<none>`. */
export function listCell(parts: readonly string[], separator: string): string {
  const more = parts.length > MAX_LISTED ? [`+${parts.length - MAX_LISTED}`] : [];
  return [...parts.slice(0, MAX_LISTED), ...more].join(separator) || '<none>';
}

/** On how many of its clusters a resource is applied, and on how many it is healthy. */
export function countCells(items: readonly ClusterItem[]): Cells {
  return {
    APPLIED: `${items.filter(({ applied }) => applied).length}/${items.length}`,
    HEALTHY: `${items.filter(({ health }) => health === 'Healthy').length}/${items.length}`,
  };
}
