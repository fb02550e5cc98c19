/** A place in the grid. Row -1 holds the clusters' headings, and column -1 the resources' names. */
export interface Position {
  readonly row: number;
  readonly column: number;
}

export interface GridSize {
  readonly rows: number;
  readonly columns: number;
  /** How many rows are in sight. */
  readonly page: number;
}

export const clamp = (value: number, least: number, most: number): number => Math.max(least, Math.min(most, value));

/** Where a key moves the cursor, as in the ARIA grid pattern. Undefined if the key is not for moving. */
export function moveCursor(
  from: Position,
  { key, ctrlKey }: { readonly key: string; readonly ctrlKey?: boolean },
  { rows, columns, page }: GridSize,
): Position | undefined {
  const { row, column } = from;
  const target = new Map([
    ['ArrowUp', [row - 1, column]],
    ['ArrowDown', [row + 1, column]],
    ['ArrowLeft', [row, column - 1]],
    ['ArrowRight', [row, column + 1]],
    ['PageUp', [Math.max(Math.min(row, 0), row - page), column]],
    ['PageDown', [row + page, column]],
    ['Home', [ctrlKey ? 0 : row, row < 0 && !ctrlKey ? 0 : -1]],
    ['End', [ctrlKey ? rows : row, columns]],
  ]).get(key);
  if (!target) return undefined;
  const to = { row: clamp(target[0] ?? 0, -1, rows - 1), column: clamp(target[1] ?? 0, -1, columns - 1) };
  // The corner has nothing to open.
  return to.row < 0 && to.column < 0 ? from : to;
}

/** The first index to show so that `index` is among the `count` in sight. Moves as little as it can from `first`. */
export const scrollToShow = (index: number, first: number, count: number): number =>
  index < 0 ? first : clamp(first, index - Math.max(1, count) + 1, index);
