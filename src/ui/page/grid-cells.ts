// Draws the parts of the grid: a cluster's heading, a resource's name, and a cell.
import type { LiveCount } from '../protocol.js';
import { countBits } from './cluster-bits.js';
import type { GridColumn } from './columns.js';
import { make, sign, withAttributes } from './dom.js';
import { LOOKS } from './looks.js';
import type { Cell, GridModel, GridRow } from './model.js';
import { leadsTo, link } from './navigation.js';
import { labelOf } from './search.js';
import { NO_FILTERS, select } from './url-state.js';
import { age, number, plural } from './words.js';

export interface Frame {
  readonly model: GridModel;
  readonly now: number;
  readonly isWide: boolean;
  readonly shortTitle: (column: GridColumn) => string;
  readonly shortPath: (row: GridRow) => string;
  readonly countOf: (row: GridRow, column: GridColumn) => LiveCount | undefined;
}

function described(element: HTMLElement, role: string, description: string, isChosen: boolean): HTMLElement {
  return withAttributes(element, { role, title: description, 'aria-label': description, 'aria-selected': isChosen });
}

export function drawHead(column: GridColumn, { model: { view }, now, isWide, shortTitle }: Frame): HTMLElement {
  const { title, look, cluster, bits, opens } = column;
  const heard = cluster?.heardAt === undefined ? 'no report' : `${age(now - cluster.heardAt)} ago`;
  const region = cluster ? labelOf(cluster, 'region') : '';
  // Beside the sign, a group's size would read as the number of clusters in that state.
  const size = plural(countBits(bits), 'cluster');
  const head = make(
    'div',
    'head',
    make('span', 'title', shortTitle(column)),
    isWide && make('span', 'region faint', cluster ? region : size),
    make('span', `note ${look}`, sign(look), isWide && ` ${cluster ? heard : LOOKS[look].label}`),
  );
  const description = `${title}${region && ` in ${region}`}: ${LOOKS[look].label}, ${cluster ? heard : size}`;
  return leadsTo(described(head, 'columnheader', description, title === view.cluster), { ...select(), ...opens });
}

export function drawLabel(row: GridRow, { model: { view }, shortPath }: Frame): HTMLElement {
  const { resource, kind, path, counts, look } = row;
  const count = (...looks: string[]): number =>
    [...counts].reduce((sum, [each, n]) => sum + (looks.includes(each) ? n : 0), 0);
  const judged = count(...counts.keys()) - count('NoStatus', 'NotPlaced', 'Leaving', 'ToDelete', 'Kept');
  const label = make(
    'div',
    'label',
    sign(look),
    make('span', 'name', shortPath(row)),
    make('span', 'kind faint', kind),
    make('span', 'count faint', judged > 0 && `${count('Healthy')}/${judged}`),
  );
  const tally = [...counts].map(([each, n]) =>
    each === 'NotPlaced' ? LOOKS[each].label : `${n} ${LOOKS[each].label}`,
  );
  described(label, 'rowheader', `${kind} ${path}: ${tally.join(', ')}`, resource.key === view.resource);
  return leadsTo(label, select({ resource: resource.key }));
}

export function drawCell(row: GridRow, column: GridColumn, { model, isWide, countOf }: Frame): HTMLElement {
  const { key } = row.resource;
  const found = model.cell(row, column);
  const count = found && (column.cluster ? countOf(row, column) : groupCount(found));
  const cell = found ? make('div', `cell ${found.look}`, cellText(found, count, isWide)) : make('div', 'cell absent');
  const facts = found ? [LOOKS[found.look].label, count?.long, found.message] : ['not placed here'];
  const description = `${row.name} on ${column.title}: ${facts.filter(Boolean).join('. ')}`;
  described(cell, 'gridcell', description, key === model.view.resource && column.title === model.view.cluster);
  return leadsTo(cell, { ...select({ resource: key }), ...column.opens });
}

function cellText({ look }: Cell, count: LiveCount | undefined, isWide: boolean): string {
  const { sign: symbol, note } = LOOKS[look];
  if (isWide) return count?.short ? `${symbol} ${count.short}` : (note ?? symbol);
  // A tick alone would hide that the workload has been scaled to nothing.
  return look === 'Healthy' && count?.short === '0/0' ? '0' : symbol;
}

const groupCount = ({ count }: Cell): LiveCount => ({ short: number(count), long: plural(count, 'cluster') });

/** One wide cell, for a resource that is on no cluster. */
export function drawWholeRow({ resource, name }: GridRow, { look, message }: Cell): HTMLElement {
  const cell = make('div', `cell whole ${look}`, `${LOOKS[look].label}: ${message}`);
  described(cell, 'gridcell', `${name}: ${LOOKS[look].label}. ${message}`, false);
  return leadsTo(cell, select({ resource: resource.key }));
}

/** Says why the grid has no rows. */
export function drawEmpty({ snapshot, view, columns }: GridModel): HTMLElement[] {
  if (snapshot.resources.length === 0) return [make('p', '', 'Nothing is placed yet.')];
  const asked = [view.q, view.clusters].filter(Boolean).map((text) => `"${text}"`);
  const others = view.state || view.namespace ? ['these filters'] : [];
  const what = columns.length > 0 ? 'No resource is on the clusters that match' : 'Nothing matches';
  return [
    make('p', '', `${what} ${[...asked, ...others].join(' with ')}.`),
    make(
      'p',
      'faint',
      'Search by name, deploy/NAME, namespace, cluster, region, label=value or reason. Commas mean "or".',
    ),
    link(NO_FILTERS, 'Clear the filters'),
  ];
}
