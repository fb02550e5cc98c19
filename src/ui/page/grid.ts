import { CellCounts } from './cell-counts.js';
import type { GridColumn } from './columns.js';
import { type Position, clamp, moveCursor, scrollToShow } from './cursor.js';
import { PHONE, byId, make, withAttributes } from './dom.js';
import { type Frame, drawCell, drawEmpty, drawHead, drawLabel, drawWholeRow } from './grid-cells.js';
import { type GridLayout, layoutOf } from './grid-layout.js';
import { shortNames } from './grid-names.js';
import type { GridModel, GridRow } from './model.js';
import { follow } from './navigation.js';
import { redraw } from './redraw.js';
import { plural } from './words.js';

/** The part of the grid that is in sight. `rows` and `columns` count only those that are wholly visible. */
interface Viewport {
  readonly layout: GridLayout;
  readonly first: Position;
  readonly rows: number;
  readonly columns: number;
}

export interface GridContent {
  readonly model: GridModel;
  readonly version: string;
  readonly now: number;
}

/**
 * Draws only the visible rows and columns, since a fleet may have a million cells. They are drawn in a pane with
 * `position: sticky`, while an empty element of the grid's full size provides the scroll bars. Cells come and go, so
 * the focus stays on the grid, and `aria-activedescendant` points to the cell under the keyboard's cursor.
 */
export class Grid {
  readonly #element = byId('grid');
  readonly #counts = new CellCounts(() => this.#draw());
  #content?: GridContent;
  #cursor: Position = { row: 0, column: 0 };

  constructor() {
    this.#element.addEventListener('scroll', () => this.#draw(), { passive: true });
    new ResizeObserver(() => this.#draw()).observe(this.#element);
    this.#element.addEventListener('keydown', (event) => this.#onKey(event));
    this.#element.addEventListener('keyup', ({ key }) => {
      // Tab has just brought the focus here, and the cursor may have been scrolled out of sight.
      if (key === 'Tab' && this.#content && !this.#element.querySelector('.cursor'))
        this.focus(this.#measure(this.#content.model).first);
    });
    this.#element.addEventListener('pointerdown', ({ target }) => {
      const place = target instanceof Element ? target.closest<HTMLElement>('[data-at]')?.dataset.at : undefined;
      if (place) this.#cursor = JSON.parse(place) as Position;
    });
  }

  show(content: GridContent): void {
    const [before, { model }] = [this.#content?.model, content];
    const isReordered = before !== undefined && before !== model;
    const isFollowed = isReordered && this.#element.matches(':focus-visible:has(.cursor)');
    if (isReordered) this.#cursor = samePlace(this.#cursor, before, model);
    this.#content = content;
    if (isFollowed) this.focus();
    else this.#draw();
  }

  scrollToStart(): void {
    this.#cursor = { row: 0, column: 0 };
    this.#element.scrollTo(0, 0);
    this.#draw();
  }

  /** Moves the cursor and the focus to a place, and scrolls it into sight. */
  focus(place = this.#cursor): void {
    if (!this.#content) return;
    const { layout, first, rows, columns } = this.#measure(this.#content.model);
    this.#cursor = place;
    this.#element.scrollTo(
      scrollToShow(place.column, first.column, columns) * layout.column,
      scrollToShow(place.row, first.row, rows) * layout.row,
    );
    this.#element.focus();
    this.#draw();
  }

  open(place = this.#cursor): void {
    this.focus(place);
    follow(this.#element.querySelector<HTMLElement>('.cursor'));
  }

  #onKey(event: KeyboardEvent): void {
    const model = this.#content?.model;
    if (!model || event.altKey || event.metaKey) return;
    const size = { rows: model.rows.length, columns: model.columns.length, page: this.#measure(model).rows };
    const place = moveCursor(this.#cursor, event, size);
    if (!place && event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    if (place) this.focus(place);
    else this.open();
  }

  #measure({ rows, columns }: GridModel): Viewport {
    const element = this.#element;
    const layout = layoutOf(
      element.clientWidth,
      columns.map(({ title }) => title),
      PHONE.matches,
    );
    const { row, column, label, head } = layout;
    const width = label + columns.length * column;
    // The pane moves by whole cells, so one more cell's room is needed to scroll the last one into sight.
    const extent = {
      width: width > element.clientWidth ? width + column : width,
      height: head + (rows.length + 1) * row,
    };
    const setSizes = (sizes: Record<string, number>): void =>
      Object.entries(sizes).forEach(([name, px]) => element.style.setProperty(`--${name}`, `${px}px`));
    setSizes({ row, column, label, head, ...extent });
    const { clientWidth, clientHeight, scrollTop, scrollLeft } = element;
    setSizes({ 'pane-width': clientWidth, 'pane-height': clientHeight });
    return {
      layout,
      first: {
        row: Math.max(0, Math.round(scrollTop / row - 0.4)),
        column: Math.max(0, Math.round(scrollLeft / column - 0.4)),
      },
      rows: Math.floor((clientHeight - head) / row),
      columns: Math.floor((clientWidth - label) / column),
    };
  }

  #draw(): void {
    if (!this.#content) return;
    const { model, version, now } = this.#content;
    const { layout, first, ...whole } = this.#measure(model);
    const rows = model.rows.slice(first.row, first.row + whole.rows + 1);
    const columns = model.columns.slice(first.column, first.column + whole.columns + 1);
    const { isWide } = layout;
    const countOf = this.#counts.of(rows, columns, version);
    const frame = { model, now, isWide, countOf, ...shortNames(model, layout, PHONE.matches) };
    const size = `${plural(model.rows.length, 'resource')} × ${plural(model.clusterCount, 'cluster')}`;
    const corner = withAttributes(make('div', 'corner', size), { role: 'columnheader', 'aria-colindex': 1 });
    const heads = columns.map((each, index) => this.#placed(drawHead(each, frame), -1, first.column + index));
    redraw(byId('pane'), [
      withAttributes(make('div', 'heads', corner, ...heads), { role: 'row', 'aria-rowindex': 1 }),
      ...rows.map((row, index) => this.#drawRow(row, { ...first, row: first.row + index }, columns, frame)),
    ]);
    redraw(byId('empty'), model.rows.length === 0 ? drawEmpty(model) : []);
    this.#element.classList.toggle('wide', isWide);
    withAttributes(this.#element, {
      'aria-rowcount': model.rows.length + 1,
      'aria-colcount': model.columns.length + 1,
      'aria-activedescendant': this.#element.querySelector('.cursor')?.id,
    });
  }

  #drawRow(row: GridRow, at: Position, columns: readonly GridColumn[], frame: Frame): HTMLElement {
    const whole = frame.model.wholeRow(row);
    const cells = whole
      ? [this.#placed(drawWholeRow(row, whole), at.row, Math.max(0, this.#cursor.column))]
      : columns.map((column, index) => this.#placed(drawCell(row, column, frame), at.row, at.column + index));
    const element = make('div', 'row', this.#placed(drawLabel(row, frame), at.row, -1), ...cells);
    return withAttributes(element, { role: 'row', 'aria-rowindex': at.row + 2 });
  }

  #placed(cell: HTMLElement, row: number, column: number): HTMLElement {
    cell.classList.toggle('cursor', row === this.#cursor.row && column === this.#cursor.column);
    const at = JSON.stringify({ row, column });
    return withAttributes(cell, { id: `at-${row + 1}-${column + 1}`, 'aria-colindex': column + 2, 'data-at': at });
  }
}

/** Keeps the cursor on its resource and cluster when a new snapshot orders them differently. */
function samePlace({ row, column }: Position, before: GridModel, after: GridModel): Position {
  const [key, title] = [before.rows[row]?.resource.key, before.columns[column]?.title];
  const or = (found: number, old: number, count: number): number => (found < 0 ? clamp(old, -1, count - 1) : found);
  return {
    row: or(
      after.rows.findIndex(({ resource }) => resource.key === key),
      row,
      after.rows.length,
    ),
    column: or(
      after.columns.findIndex((each) => each.title === title),
      column,
      after.columns.length,
    ),
  };
}
