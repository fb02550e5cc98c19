import type { LiveCount, LiveCounts } from '../protocol.js';
import { Fetched } from './api.js';
import type { GridColumn } from './columns.js';
import type { GridRow } from './model.js';

type CountOf = (row: GridRow, column: GridColumn) => LiveCount | undefined;

/** The live counts of the cells that are in sight. Answers name their cells, so a late one is never misplaced. */
export class CellCounts {
  readonly #fetched: Fetched<LiveCounts>;

  constructor(onLoad: () => void) {
    this.#fetched = new Fetched(onLoad);
  }

  of(rows: readonly GridRow[], columns: readonly GridColumn[], version: string): CountOf {
    const indexes = columns.flatMap(({ cluster }) => cluster?.index ?? []);
    if (rows.length === 0 || indexes.length === 0) return () => undefined;
    const path = `counts?rows=${rows.map(({ index }) => index).join()}&columns=${indexes.join()}`;
    const { answer = [], error } = this.#fetched.get('', path, version);
    const counts = new Map<string, LiveCount>();
    // An old count must not stand beside a new state.
    for (const count of error === undefined ? answer : [])
      for (const [key, clusters] of count.cells) for (const name of clusters) counts.set(`${name} ${key}`, count);
    return (row, column) => counts.get(`${column.title} ${row.resource.key}`);
  }
}
