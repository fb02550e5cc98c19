// Draws the sections that the server sends for the panel.
import type { Moment, More, NextStep, PanelLine, PanelSection, PanelTable, PanelValue } from '../protocol.js';
import { type Child, badge, make, withAttributes } from './dom.js';
import { link } from './navigation.js';
import { type PageView, select } from './url-state.js';
import { nameOf, number, relativeTime } from './words.js';

export interface PanelContext {
  readonly view: PageView;
  readonly now: number;
}

export function drawSection({ title, lines, moreLines, table }: PanelSection, context: PanelContext): HTMLElement {
  return make(
    'section',
    '',
    make('h3', '', title),
    ...lines.map((line) => drawLine(line, context)),
    drawMore(moreLines),
    table && drawTable(table, context),
    drawMore(table?.moreRows),
  );
}

function drawLine(line: PanelLine, context: PanelContext): HTMLElement {
  const { reason, text, parts = [text ?? ''], time, steps = [], lines = [], moreLines } = line;
  const sentence = parts.flatMap((part) => drawValue(part, context));
  return make(
    'div',
    'line',
    drawHeading(line, context),
    (text ?? reason) && make('p', '', reason && make('code', 'reason', `${reason} `), ...sentence),
    time?.label && make('p', '', `${time.label}: `, drawMoment(time, context)),
    lines.length > 0 && make('div', 'inner', ...lines.map((each) => drawLine(each, context)), drawMore(moreLines)),
    steps.length > 0 && make('ul', 'steps', ...steps.map(drawStep)),
  );
}

function drawHeading(line: PanelLine, context: PanelContext): Child {
  const { state, lead, to, time } = line;
  const title = lead && make('strong', '', to ? link(select(to), lead) : lead);
  const parts = [state && badge(state), title, ...drawSubject(line, context)].filter(Boolean);
  const when = time && !time.label && drawMoment(time, context);
  return parts.length > 0 && make('div', 'subject', when, ...parts.flatMap((part) => [part, ' ']));
}

/** `Deployment shop/web and 3 more on a, b, c and 4 more`, in which each name is a link. */
function drawSubject(line: PanelLine, { view }: PanelContext): Child[] {
  const { resources = [], moreResources, clusters = [], moreClusters, lead } = line;
  const onlyCluster = clusters.length === 1 && !moreClusters ? clusters[0] : undefined;
  const resourceLinks = resources.map((resource) => {
    const { kind, path } = nameOf(resource);
    return link(select({ resource, cluster: onlyCluster ?? view.cluster }), `${kind} ${path}`);
  });
  // The panel's title already names its cluster.
  const others = onlyCluster === view.cluster ? [] : clusters;
  const resource = resources.length === 1 ? resources[0] : view.resource;
  const clusterLinks = others.map((cluster) => link(select({ resource, cluster }), cluster));
  return [
    drawList(resourceLinks, moreResources),
    others.length > 0 && (resources.length > 0 || lead !== undefined) && make('span', 'faint', 'on'),
    drawList(clusterLinks, moreClusters),
  ];
}

function drawList(items: readonly HTMLElement[], more: More | undefined): Child {
  const joined = items.flatMap((item, index) => (index === 0 ? [item] : [', ', item]));
  return items.length > 0 && make('span', 'names', ...joined, more && ' ', drawMore(more));
}

function drawMore(more: More | undefined): Child {
  return more && withAttributes(make('button', 'more', `and ${number(more.count)} more`), { 'data-open': more.id });
}

function drawMoment({ at }: Moment, { now }: PanelContext): HTMLElement {
  return withAttributes(make('time', '', relativeTime(at, now)), { title: new Date(at).toUTCString() });
}

function drawStep({ text, command }: NextStep): HTMLElement {
  return make('li', '', text, command && make('code', 'command', command));
}

function drawValue(value: PanelValue, context: PanelContext): Child[] {
  if (typeof value === 'string') return [value];
  if ('at' in value) return [drawMoment(value, context)];
  const isChosen = !value.moreClusters && value.clusters?.join() === context.view.cluster;
  return isChosen ? [context.view.cluster] : drawSubject(value, context);
}

function drawTable({ head, rows, total }: PanelTable, context: PanelContext): HTMLElement {
  const drawRow = (values: readonly PanelValue[], headings: number): HTMLElement =>
    make(
      'tr',
      '',
      ...values.map((value, index) => make(index < headings ? 'th' : 'td', '', ...drawValue(value, context))),
    );
  return make(
    'table',
    '',
    head && make('thead', '', drawRow(head, head.length)),
    make('tbody', '', ...rows.map((row) => drawRow(row, head ? 0 : 1))),
    total && make('tfoot', '', drawRow(total, 1)),
  );
}
