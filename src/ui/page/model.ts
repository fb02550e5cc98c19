import type { CellGroup, CellState, GridSnapshot, Look, ResourceRow } from '../protocol.js';
import { ALL, type ClusterBits, NONE, countBits, decodeBits } from './cluster-bits.js';
import { type GridColumn, columnsOf } from './columns.js';
import type { Position } from './cursor.js';
import { ALL_LOOKS, rankOf, stateOf } from './looks.js';
import { Search, searchClusters } from './search.js';
import type { PageView } from './url-state.js';
import { type ResourceName, nameOf } from './words.js';

export interface GridRow extends ResourceName {
  readonly resource: ResourceRow;
  /** The resource's place in the snapshot. */
  readonly index: number;
  /** The number of clusters with each look, worst first, among those that pass the filters for clusters. */
  readonly counts: ReadonlyMap<Look, number>;
  readonly look: Look;
}

export interface Cell {
  readonly look: Look;
  readonly message: string;
  /** How many of the column's clusters have that look. */
  readonly count: number;
}

/** One silent or leaving cluster affects most rows, which would bury the resources that have a problem of their own. */
const LATE: readonly Look[] = ['Leaving', 'ToDelete', 'Kept', 'Silent', 'Healthy', 'NoStatus'];
const ROW_ORDER = [...ALL_LOOKS.filter((look) => !LATE.includes(look)), ...LATE];
const compare = new Intl.Collator('en', { numeric: true }).compare;
const add = <Key>(tally: Map<Key, number>, key: Key, count: number): unknown =>
  count > 0 && tally.set(key, (tally.get(key) ?? 0) + count);

/** The rows and columns of a snapshot after the page's filters. A cell is computed only when it is drawn. */
export class GridModel {
  readonly rows: readonly GridRow[];
  readonly columns: readonly GridColumn[];
  readonly clusterCount: number;
  /** The number of placements in each state, before the state filter is applied. */
  readonly totals = new Map<CellState, number>();
  readonly #sets: readonly ClusterBits[];
  readonly #search: Search;
  readonly #allowed: ClusterBits;
  /** The clusters on which a row that passes the filters has each look. */
  readonly #found = new Map<Look, ClusterBits>();
  readonly #sizes = new Map<ClusterBits, number>();

  constructor(
    readonly snapshot: GridSnapshot,
    readonly view: PageView,
  ) {
    this.#sets = snapshot.sets.map(decodeBits);
    this.#search = new Search(snapshot, view.q);
    this.#allowed = searchClusters(snapshot.clusters, view.clusters);
    const isByName = view.sort === 'name';
    const named = new Set(snapshot.resources.filter((resource) => this.#search.names(resource)));
    const rowRank = ({ look, resource }: GridRow): number =>
      isByName ? 0 : ROW_ORDER.indexOf(look) - (named.has(resource) ? ROW_ORDER.length : 0);
    this.rows = snapshot.resources
      .flatMap((resource, index) => this.#rowOf(resource, index) ?? [])
      .sort((a, b) => rowRank(a) - rowRank(b) || compare(a.path, b.path) || compare(a.kind, b.kind));

    // A cluster that the search names is shown even if it has no resource.
    const unused = view.state || view.namespace ? NONE : this.#search.clustersFor(undefined, []);
    const shown = [...this.#found.values()].reduce((all, bits) => all | bits, unused) & this.#allowed;
    const ranked = columnsOf(snapshot.clusters, shown, view).map((column) => ({
      column,
      rank: isByName ? 0 : this.#rankOf(column, unused === ALL),
    }));
    ranked.sort((a, b) => a.rank - b.rank || compare(a.column.title, b.column.title));
    this.columns = ranked.map(({ column }) => column);
    this.clusterCount = countBits(this.columns.reduce((all, { bits }) => all | bits, NONE));
  }

  /** Also adds the row to `totals` and `#found`. Undefined if the filters hide it. */
  #rowOf(resource: ResourceRow, index: number): GridRow | undefined {
    const name = nameOf(resource.key);
    if (this.view.namespace && name.namespace !== this.view.namespace) return undefined;
    const states = this.view.state.split(',').filter(Boolean);
    const inScope = this.#search.clustersFor(resource, resource.groups);
    const counts = new Map<Look, number>();
    let isShown = false;
    for (const group of inScope === NONE ? [] : resource.groups) {
      const [look, set] = group;
      const matched = this.#search.clustersFor(resource, [group]);
      const size = this.#sizeOf(set, matched);
      add(counts, look, this.#sizeOf(set, inScope));
      add(this.totals, stateOf(look), size);
      if (size === 0 || (states.length > 0 && !states.includes(stateOf(look)))) continue;
      isShown = true;
      this.#found.set(look, (this.#found.get(look) ?? NONE) | (this.#bits(set) & matched));
    }
    const look = ROW_ORDER.find((each) => counts.has(each));
    return isShown && look ? { ...name, resource, index, counts, look } : undefined;
  }

  #bits(set: number): ClusterBits {
    return this.#sets[set] ?? NONE;
  }

  #sizeOf(set: number, among: ClusterBits): number {
    // An empty set marks a status of the whole resource, such as a scheduling failure. Count it once.
    if (this.#bits(set) === NONE) return Number(among === ALL);
    const bits = this.#bits(set) & among & this.#allowed;
    const size = this.#sizes.get(bits) ?? countBits(bits);
    this.#sizes.set(bits, size);
    return size;
  }

  /** Columns are ordered by their worst cell among the rows shown. With all rows, a cluster's own problem counts too. */
  #rankOf({ look, bits }: GridColumn, hasAllRows: boolean): number {
    const worst = ALL_LOOKS.find((each) => ((this.#found.get(each) ?? NONE) & bits) !== NONE) ?? 'NoStatus';
    return Math.min(rankOf(worst), hasAllRows ? rankOf(look) : Infinity);
  }

  cell({ resource: { groups } }: GridRow, { bits }: GridColumn): Cell | undefined {
    const here = groups.filter(([, set]) => (this.#bits(set) & bits) !== NONE);
    if (!here[0]) return undefined;
    const [look] = here[0];
    const alike = here.reduce((all, [each, set]) => (each === look ? all | this.#bits(set) : all), NONE);
    return this.#cellOf(here[0], countBits(alike & bits));
  }

  /** The status of a resource that is on no cluster, which takes the place of the row's cells. */
  wholeRow({ resource: { groups } }: GridRow): Cell | undefined {
    return groups[0] && groups.every(([, set]) => this.#bits(set) === NONE) ? this.#cellOf(groups[0], 0) : undefined;
  }

  #cellOf([look, , , message]: CellGroup, count: number): Cell {
    return { look, count, message: this.snapshot.texts[message] ?? '' };
  }

  /** What Enter in a search field opens: a cluster if only clusters were asked for, or else the first resource. */
  firstResult(): Position | undefined {
    const [row] = this.rows;
    const byClusters = this.#search.clustersFor(undefined, []);
    const hasOnlyClusters = !row || this.#search.clustersFor(row.resource, row.resource.groups) === byClusters;
    if (hasOnlyClusters && (!row || (byClusters & this.#allowed) !== ALL))
      return this.columns.length > 0 ? { row: -1, column: 0 } : undefined;
    return { row: 0, column: this.clusterCount === 1 && this.columns[0]?.cluster ? 0 : -1 };
  }
}
