// The JSON that the dashboard's server sends to the page. This file imports nothing, because it is compiled for both
// Node and the browser.

/** The states that the page counts and filters by: those of a placement, and three that only the page tells apart. */
export type CellState =
  | 'Failed'
  | 'Unhealthy'
  | 'Held'
  | 'NotPlaced'
  | 'Deleting'
  | 'Leaving'
  | 'Silent'
  | 'Pending'
  | 'Progressing'
  | 'NoStatus'
  | 'Healthy';

/** How a cell is drawn. `Outage` and `UpdateStuck` are cases of `Unhealthy`, `ToDelete` and `Kept` of `Leaving`. */
export type Look = CellState | 'Outage' | 'UpdateStuck' | 'ToDelete' | 'Kept';

/** The answer to `/api/feed`. Keep it small, because the page polls it at least every two seconds. */
export interface FeedStatus {
  readonly repository: string;
  readonly branch: string;
  /** The page fetches everything again when this changes. Absent before the first read. */
  readonly version?: string;
  readonly now: number;
  readonly readAt?: number;
  readonly intervalMs: number;
  /** Why the last read failed, if it did. */
  readonly error?: string;
  /** Set if the repository has no branch of that name. */
  readonly branchProblem?: string;
}

export interface ClusterColumn {
  readonly name: string;
  readonly state: Look;
  readonly heardAt?: number;
  /** The Cluster's labels, plus `region` and `provider` from its spec. */
  readonly labels: Readonly<Record<string, string>>;
}

/** A resource's status on a group of clusters. The numbers are indexes into the snapshot's `sets` and `texts`. */
export type CellGroup = readonly [look: Look, set: number, reason: number, message: number];

export interface ResourceRow {
  /** `group/kind/namespace/name`. */
  readonly key: string;
  /** Each label as `key=value`, by its index in `texts`. */
  readonly labels: readonly number[];
  /** Worst first. */
  readonly groups: readonly CellGroup[];
}

/**
 * The answer to `/api/fleet`: every resource on every cluster. Clusters with equal status are sent as one group, so a
 * million cells take a few thousand groups.
 */
export interface GridSnapshot {
  readonly headline: string;
  /** The worst state in the whole fleet. */
  readonly state: string;
  readonly counts: readonly string[];
  /** How many workloads have no ready pod, if any. */
  readonly outage?: string;
  readonly sequence: number;
  readonly clusters: readonly ClusterColumn[];
  /** Sets of clusters, each as a bitmap in base64. Bit N, from the right, stands for `clusters[N]`. */
  readonly sets: readonly string[];
  readonly texts: readonly string[];
  /** For each kind in the rows, as `group/kind`: the names that kubectl takes for it. */
  readonly kinds: Readonly<Record<string, readonly string[]>>;
  readonly resources: readonly ResourceRow[];
}

/** What a cluster reports about a workload's pods or a Job's completions. `short` fits in a cell, and may be empty. */
export interface LiveCount {
  readonly short: string;
  readonly long: string;
}

/**
 * The answer to `/api/counts`. Counts can differ in every cell, so they are not in the snapshot, and the page asks for
 * the cells that are in sight.
 */
export type LiveCounts = readonly (LiveCount & { readonly cells: readonly (readonly [string, readonly string[]])[] })[];

/** What the panel shows: a resource, a cluster, a resource on a cluster, a Rollout, or with none of them the fleet. */
export interface Selection {
  readonly resource?: string;
  readonly cluster?: string;
  readonly rollout?: string;
}

/** The end of a list is left out. A request with `id` in its `open` parameter gets the whole list. */
export interface More {
  readonly id: string;
  readonly count: number;
}

/** A time, which the page shows as an age or a countdown and keeps up to date. */
export interface Moment {
  readonly label?: string;
  readonly at: number;
}

export interface NextStep {
  readonly text: string;
  readonly command?: string;
}

export interface PanelLine {
  /** A `Look`, or the state of something else, such as a Rollout's `Halted`. */
  readonly state?: string;
  readonly lead?: string;
  /** Makes `lead` a link. */
  readonly to?: Selection;
  readonly resources?: readonly string[];
  readonly moreResources?: More;
  readonly clusters?: readonly string[];
  readonly moreClusters?: More;
  readonly reason?: string;
  readonly text?: string;
  /** `text` in pieces, if it holds a shortened list of clusters. */
  readonly parts?: readonly PanelValue[];
  readonly time?: Moment;
  readonly steps?: readonly NextStep[];
  /** Lines that belong to this one, such as the clusters of a Rollout's stage by their state. */
  readonly lines?: readonly PanelLine[];
  readonly moreLines?: More;
}

export type PanelValue = string | Moment | Pick<PanelLine, 'clusters' | 'moreClusters'>;

export interface PanelTable {
  /** Absent for a list of facts, in which each row starts with its heading. */
  readonly head?: readonly string[];
  readonly rows: readonly (readonly PanelValue[])[];
  readonly moreRows?: More;
  readonly total?: readonly string[];
}

/** The answers to `/api/detail` and `/api/decisions` are lists of these. */
export interface PanelSection {
  readonly title: string;
  readonly lines: readonly PanelLine[];
  readonly moreLines?: More;
  readonly table?: PanelTable;
}
