import { SIGNS, age, byId, make, updateChildren } from './dom.js';
import type { Cell, GridColumn, GridModel, GridRow } from './model.js';
import { type PageView, leadsTo } from './view.js';

const ROW_PX = 30;
const NARROWEST_PX = 26;
/** From this width on, a column shows numbers in its cells, and its heading is horizontal. */
const WIDE_PX = 72;
const WIDEST_PX = 132;

interface Frame {
  readonly model: GridModel;
  readonly view: PageView;
  readonly now: number;
  readonly wide: boolean;
}

/**
 * Draws only the visible rows and columns, since a fleet may have a million cells. They are drawn in a pane with
 * `position: sticky`, while an empty element of the grid's full size provides the scroll bars.
 */
export function drawGrid(model: GridModel, view: PageView, now: number): void {
  const scroller = byId('grid');
  const { clientWidth, clientHeight } = scroller;
  const { rows, columns } = model;
  const labelPx = Math.min(360, Math.round(clientWidth * 0.45));
  const fitPx = Math.floor((clientWidth - labelPx - 8) / Math.max(1, columns.length));
  const wide = fitPx >= WIDE_PX;
  const columnPx = Math.min(wide ? WIDEST_PX : 40, Math.max(NARROWEST_PX, fitPx));
  const longest = Math.max(0, ...columns.map(({ title }) => title.length));
  const headPx = wide ? 52 : Math.min(170, 44 + longest * 7);
  const sizes = {
    label: labelPx,
    column: columnPx,
    row: ROW_PX,
    head: headPx,
    width: labelPx + (columns.length + (fitPx < NARROWEST_PX ? 1 : 0)) * columnPx,
    height: headPx + (rows.length + 1) * ROW_PX,
    'pane-width': clientWidth,
    'pane-height': clientHeight,
  };
  for (const [name, px] of Object.entries(sizes)) scroller.style.setProperty(`--${name}`, `${px}px`);
  scroller.classList.toggle('wide', wide);

  const firstRow = Math.floor(scroller.scrollTop / ROW_PX);
  const firstColumn = Math.floor(scroller.scrollLeft / columnPx);
  const visibleColumns = columns.slice(firstColumn, firstColumn + Math.ceil((clientWidth - labelPx) / columnPx));
  const frame = { model, view, now, wide };
  const corner = make(
    'div',
    'corner',
    `${rows.length.toLocaleString('en')} resources × ${model.clusterCount.toLocaleString('en')} clusters`,
  );
  const nothing = model.snapshot.resources.length === 0 ? 'Nothing is placed yet.' : 'Nothing matches these filters.';
  updateChildren(byId('pane'), [
    make('div', 'heads', corner, ...visibleColumns.map((column) => drawHead(column, frame))),
    ...rows
      .slice(firstRow, firstRow + Math.ceil((clientHeight - headPx) / ROW_PX))
      .map((row) =>
        make(
          'div',
          row.resource.key === view.resource ? 'row chosen' : 'row',
          drawLabel(row),
          ...visibleColumns.map((column) => drawCell(row, column, frame)),
        ),
      ),
    ...(rows.length === 0 ? [make('p', 'empty', nothing)] : []),
  ]);
}

function drawHead({ title, state, cluster, members, select }: GridColumn, { view, now, wide }: Frame): HTMLElement {
  const heard = cluster?.heardAt === undefined ? 'no report' : `${age(now - cluster.heardAt)} ago`;
  const note = cluster ? heard : `${members.length} clusters`;
  const sign = make('span', `sign ${state}`, wide ? `${SIGNS[state]} ${note}` : SIGNS[state]);
  const head = make('button', title === view.cluster ? 'head chosen' : 'head', make('span', 'title', title), sign);
  head.title = `${title}: ${cluster?.state ?? state}, ${note}`;
  return leadsTo(head, { resource: '', ...select });
}

function drawLabel({ resource: { key, kind, namespace, name }, counts, state: worst }: GridRow): HTMLElement {
  const total = [...counts.values()].reduce((sum, count) => sum + count, 0);
  const label = make(
    'button',
    'label',
    make('span', `sign ${worst}`, SIGNS[worst]),
    make('span', 'name', namespace ? make('span', 'faint', `${namespace}/`) : undefined, name),
    make('span', 'kind faint', kind),
    make('span', 'count faint', `${counts.get('Healthy') ?? 0}/${total}`),
  );
  label.title = `${kind} ${name}: ${[...counts].map(([state, count]) => `${count} ${state}`).join(', ')}`;
  return leadsTo(label, { resource: key, cluster: '' });
}

function drawCell(row: GridRow, column: GridColumn, { model, view, wide }: Frame): HTMLElement {
  const { key, name } = row.resource;
  const found = model.cell(row, column);
  const cell = found ? drawStatus(found, column, wide) : make('div', 'cell absent');
  cell.title = `${name} on ${column.title}: ${found ? describeCell(found, column) : 'not placed here'}`;
  cell.classList.toggle('chosen', key === view.resource && column.title === view.cluster);
  return leadsTo(cell, { ...column.select, resource: key });
}

/** The number in a cell: replicas in the column of one cluster, and clusters in the column of a group. */
const figureOf = (cell: Cell, column: GridColumn): number | undefined => (column.cluster ? cell.replicas : cell.count);

function drawStatus(cell: Cell, column: GridColumn, wide: boolean): HTMLElement {
  const figure = wide ? figureOf(cell, column) : undefined;
  return make('div', `cell ${cell.state}`, SIGNS[cell.state] + (figure === undefined ? '' : ` ${figure}`));
}

function describeCell(cell: Cell, column: GridColumn): string {
  const figure = figureOf(cell, column);
  const counted = figure === undefined ? '' : ` (${figure} ${column.cluster ? 'replicas' : 'clusters'})`;
  return `${cell.state}${counted}${cell.message ? `\n${cell.message}` : ''}`;
}
