import type { CellState, ClusterColumn, GridSnapshot, ResourceRow } from '../protocol.js';
import { CELL_STATES, styleOf } from './dom.js';
import type { PageView } from './view.js';

/** A column of the grid: one cluster or, when grouped by a label, all clusters with the same value of it. */
export interface GridColumn {
  readonly title: string;
  readonly state: CellState;
  readonly members: readonly number[];
  readonly cluster?: ClusterColumn;
  readonly select: Partial<PageView>;
}

export interface GridRow {
  readonly resource: ResourceRow;
  /** The number of clusters in each state, worst first, among those that pass the cluster filter. */
  readonly counts: ReadonlyMap<CellState, number>;
  readonly state: CellState;
}

export interface Cell {
  readonly state: CellState;
  readonly message: string;
  /** How many of the column's clusters are in that state. */
  readonly count: number;
  readonly replicas?: number;
}

/**
 * The order of the rows by state. Silent sorts late, because one silent cluster affects most rows, and they would bury
 * the resources that have a problem of their own.
 */
const URGENCY: CellState[] = [
  ...CELL_STATES.filter((state) => state !== 'Silent' && state !== 'Healthy'),
  'Silent',
  'Healthy',
];
const rank = (state: CellState): number => CELL_STATES.indexOf(state);
const compare = new Intl.Collator('en', { numeric: true }).compare;
const wordsOf = (text: string): string[] =>
  text
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
const labelOf = ({ labels }: ClusterColumn, key: string): string =>
  Object.hasOwn(labels, key) ? (labels[key] ?? '') : '';

function matches(cluster: ClusterColumn, word: string): boolean {
  const [key, value] = word.split('=');
  if (value === undefined) return cluster.name.includes(word);
  return (
    labelOf(cluster, Object.keys(cluster.labels).find((each) => each.toLowerCase() === key) ?? '').toLowerCase() ===
    value
  );
}

/** The rows and columns of a snapshot after the page's filters. A cell is computed only when it is drawn. */
export class GridModel {
  readonly rows: readonly GridRow[];
  readonly columns: readonly GridColumn[];
  readonly clusterCount: number;
  /** The number of placements in each state, before the state filter is applied. */
  readonly totals = new Map<CellState, number>();
  readonly #sets: readonly string[];

  constructor(
    readonly snapshot: GridSnapshot,
    view: PageView,
  ) {
    this.#sets = snapshot.sets.map((set) => atob(set));
    const clusterWords = wordsOf(view.clusters);
    const shown = [...snapshot.clusters.entries()].filter(([, cluster]) =>
      clusterWords.every((word) => matches(cluster, word)),
    );
    const sizes = this.#sets.map((bits, set) =>
      // An empty set marks a status of the whole resource, such as a scheduling failure. Count it once.
      [...bits].every((byte) => byte === '\0') ? 1 : shown.filter(([index]) => this.#has(set, index)).length,
    );
    const words = wordsOf(view.q);
    const rows = snapshot.resources
      .filter(
        ({ key, namespace }) =>
          (!view.namespace || namespace === view.namespace) && words.every((word) => key.toLowerCase().includes(word)),
      )
      .map((resource) => {
        const counts = new Map<CellState, number>();
        for (const [state, set] of resource.groups)
          for (const tally of sizes[set] ? [counts, this.totals] : [])
            tally.set(state, (tally.get(state) ?? 0) + (sizes[set] ?? 0));
        return { resource, counts, state: URGENCY.find((state) => counts.has(state)) ?? 'Healthy' };
      });

    const states = view.state.split(',').filter(Boolean);
    const isWanted = (state: CellState): boolean => states.length === 0 || states.includes(state);
    const byState = (a: CellState, b: CellState, order = CELL_STATES): number =>
      view.sort === 'name' ? 0 : order.indexOf(a) - order.indexOf(b);
    const nameOf = ({ resource }: GridRow): string => `${resource.namespace} ${resource.name} ${resource.kind}`;
    this.rows = rows
      .filter(({ counts }) => [...counts.keys()].some(isWanted))
      .sort((a, b) => byState(a.state, b.state, URGENCY) || compare(nameOf(a), nameOf(b)));

    const narrowed = states.length > 0 || words.length > 0 || view.namespace !== '';
    const inUse = [
      ...new Set(
        this.rows.flatMap(({ resource }) => resource.groups.filter(([state]) => isWanted(state)).map(([, set]) => set)),
      ),
    ];
    const clusters = narrowed ? shown.filter(([index]) => inUse.some((set) => this.#has(set, index))) : shown;
    this.clusterCount = clusters.length;
    this.columns = columnsOf(clusters, view.by).sort((a, b) => byState(a.state, b.state) || compare(a.title, b.title));
  }

  #has(set: number, cluster: number): boolean {
    return ((this.#sets[set]?.charCodeAt(cluster >> 3) ?? 0) & (1 << (cluster & 7))) !== 0;
  }

  cell({ resource }: GridRow, { members, cluster }: GridColumn): Cell | undefined {
    const among = (set: number): number => members.reduce((count, member) => count + Number(this.#has(set, member)), 0);
    const worst = resource.groups.find(([, set]) => members.some((member) => this.#has(set, member)));
    if (!worst) return undefined;
    const [state, , message] = worst;
    return {
      state,
      message: this.snapshot.messages[message] ?? '',
      count: resource.groups.reduce((count, [each, set]) => count + (each === state ? among(set) : 0), 0),
      replicas: cluster && resource.replicas.find(([, set]) => among(set) > 0)?.[0],
    };
  }
}

function columnsOf(clusters: readonly [number, ClusterColumn][], by: string): GridColumn[] {
  if (!by)
    return clusters.map(([index, cluster]) => ({
      title: cluster.name,
      state: styleOf(cluster.state),
      members: [index],
      cluster,
      select: { cluster: cluster.name },
    }));
  const groups = new Map<string, { state: CellState; members: number[] }>();
  for (const [index, cluster] of clusters) {
    const group = groups.get(labelOf(cluster, by)) ?? { state: 'Healthy', members: [] };
    groups.set(labelOf(cluster, by), group);
    group.members.push(index);
    if (rank(styleOf(cluster.state)) < rank(group.state)) group.state = styleOf(cluster.state);
  }
  return [...groups].map(([value, group]) => ({
    ...group,
    title: value || `no ${by}`,
    select: { by: '', clusters: `${by}=${value}`, cluster: '' },
  }));
}
