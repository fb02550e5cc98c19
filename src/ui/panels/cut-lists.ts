// A panel may list a thousand clusters on each of a thousand lines. So each long list is sent cut, with an id by which
// the page can ask for the rest.
import { digest } from '../../base/json.js';
import type { More, PanelLine, PanelSection, PanelTable, PanelValue } from '../protocol.js';

const SHOWN = { resources: 2, clusters: 3, lines: 8, innerLines: 3, rows: 12 };

/**
 * Names a list by its place in the panel and not by its position, so that it stays open while other lines come and go.
 */
type Place = readonly unknown[];

export function cutLists(sections: readonly PanelSection[], open: ReadonlySet<string>): PanelSection[] {
  function cut<Item>(items: readonly Item[], shown: number, place: Place): [readonly Item[], More?] {
    // "and 1 more" would take the room of the item that it hides.
    if (items.length <= shown + 1) return [items];
    const id = digest(place).slice(0, 10);
    return open.has(id) ? [items] : [items.slice(0, shown), { id, count: items.length - shown }];
  }

  function cutLine(line: PanelLine, within: Place): PanelLine {
    const place = [...within, line.lead, line.state, line.text, line.resources?.[0]];
    const [resources, moreResources] = cut(line.resources ?? [], SHOWN.resources, [...place, 'resources']);
    const [clusters, moreClusters] = cut(line.clusters ?? [], SHOWN.clusters, [...place, 'clusters']);
    const [inner, moreLines] = cut(line.lines ?? [], SHOWN.innerLines, [...place, 'lines']);
    const lines = inner.map((each) => cutLine(each, place));
    return { ...line, resources, moreResources, clusters, moreClusters, lines, moreLines };
  }

  function cutValue(value: PanelValue, place: Place): PanelValue {
    if (typeof value === 'string' || 'at' in value) return value;
    const [clusters, moreClusters] = cut(value.clusters ?? [], SHOWN.clusters, [...place, value.clusters?.[0]]);
    return { clusters, moreClusters };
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
