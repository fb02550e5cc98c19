/** The text of one table row, by column heading. */
export type Cells = Readonly<Record<string, string>>;

const MAX_LISTED = 4;

/** A list for a table cell: `a,b,c,d,+3`, or `<none>`. */
export function listCell(parts: readonly string[], separator: string): string {
  const more = parts.length > MAX_LISTED ? [`+${parts.length - MAX_LISTED}`] : [];
  return [...parts.slice(0, MAX_LISTED), ...more].join(separator) || '<none>';
}
