// A panel may list a thousand clusters on each of a thousand lines. So each long list is sent cut, with an id by which
// the page can ask for the rest.
import { digest } from '../../base/json.js';
import type { More, PanelLine, PanelSection, PanelTable, PanelValue } from '../protocol.js';

const SHOWN = { resources: 2, clusters: 3, lines: 8, innerLines: 3, rows: 12 };
/** Long names would fill the panel and push the cause out of sight, so fewer of them are shown. */
const CLUSTER_CHARACTERS = 60;
/** How the hub's messages shorten a list of clusters: `a, b, c and 4 more`. */
const SHORT_LIST = /(?<![\w-])((?:[a-z\d-]+, ){2}[a-z\d-]+ and \d+ more)/;

/**
 * Names a list by its place in the panel and not by its position, so that it stays open while other lines come and go.
 */
type Place = readonly unknown[];

const idOf = (place: Place): string => digest(place).slice(0, 10);

function clustersShown(names: readonly string[]): number {
  const fitting = Math.floor(CLUSTER_CHARACTERS / (names[0]?.length ?? 1));
  return Math.max(1, Math.min(SHOWN.clusters, fitting));
}

/** `wholeList` gives the clusters that a message's shortened list stands for. It is asked only about open lists. */
export function cutLists(
  sections: readonly PanelSection[],
  open: ReadonlySet<string>,
  wholeList: (text: string) => readonly string[] | undefined,
): PanelSection[] {
  function cut<Item>(items: readonly Item[], shown: number, place: Place): [readonly Item[], More?] {
    // "and 1 more" would take the room of the item that it hides.
    if (items.length <= shown + 1) return [items];
    const id = idOf(place);
    return open.has(id) ? [items] : [items.slice(0, shown), { id, count: items.length - shown }];
  }

  function cutClusters(
    names: readonly string[] | undefined,
    place: Place,
  ): Pick<PanelLine, 'clusters' | 'moreClusters'> {
    const [clusters, moreClusters] = cut(names ?? [], clustersShown(names ?? []), place);
    return { clusters, moreClusters };
  }

  function listInText(text: string, place: Place): PanelValue {
    const id = idOf([...place, text]);
    if (open.has(id)) {
      const clusters = wholeList(text);
      return clusters ? { clusters } : `${text} (the hub did not record their names)`;
    }
    const [start = '', hidden] = text.slice(0, -' more'.length).split(' and ');
    const named = start.split(', ');
    const clusters = named.slice(0, clustersShown(named));
    return { clusters, moreClusters: { id, count: Number(hidden) + named.length - clusters.length } };
  }

  function partsOf(text: string, place: Place): PanelValue[] | undefined {
    const parts = text.split(SHORT_LIST);
    return parts.length > 1 ? parts.map((part, index) => (index % 2 ? listInText(part, place) : part)) : undefined;
  }

  function cutLine(line: PanelLine, within: Place): PanelLine {
    const place = [...within, line.lead, line.state, line.text, line.resources?.[0]];
    const [resources, moreResources] = cut(line.resources ?? [], SHOWN.resources, [...place, 'resources']);
    const clusters = cutClusters(line.clusters, [...place, 'clusters']);
    const [inner, moreLines] = cut(line.lines ?? [], SHOWN.innerLines, [...place, 'lines']);
    const lines = inner.map((each) => cutLine(each, place));
    return { ...line, resources, moreResources, ...clusters, parts: partsOf(line.text ?? '', place), lines, moreLines };
  }

  function cutValue(value: PanelValue, place: Place): PanelValue {
    if (typeof value === 'string' || 'at' in value) return value;
    return cutClusters(value.clusters, [...place, value.clusters?.[0]]);
  }

  function cutTable(table: PanelTable, place: Place): PanelTable {
    const [rows, moreRows] = cut(table.rows, SHOWN.rows, place);
    return { ...table, rows: rows.map((row) => row.map((value) => cutValue(value, place))), moreRows };
  }

  return sections.map(({ title, lines: all, table }) => {
    const [shown, moreLines] = cut(all, SHOWN.lines, [title]);
    const lines = shown.map((line) => cutLine(line, [title]));
    return { title, lines, moreLines, table: table && cutTable(table, [title, 'table']) };
  });
}
