// The JSON that the dashboard's server sends to the page. This file imports nothing, because it is compiled for both
// Node and the browser.

export type CellState = 'Failed' | 'Unhealthy' | 'Held' | 'Deleting' | 'Silent' | 'Pending' | 'Progressing' | 'Healthy';

/** The answer to `/api/feed`. Keep it small, because the page polls it at least every two seconds. */
export interface FeedStatus {
  readonly repository: string;
  /** A hash of the snapshot. The page fetches the snapshot again when this changes. Absent before the first read. */
  readonly version?: string;
  readonly now: number;
  readonly readAt?: number;
  readonly intervalMs: number;
  /** Why the last read failed, if it did. */
  readonly error?: string;
}

export interface ClusterColumn {
  readonly name: string;
  readonly state: CellState | 'Leaving';
  readonly heardAt?: number;
  /** The Cluster's labels, plus `region` and `provider` from its spec. */
  readonly labels: Readonly<Record<string, string>>;
}

export interface ResourceRow {
  readonly key: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /**
   * The resource's status on groups of clusters, worst first. `set` and `message` are indexes into the snapshot's
   * `sets` and `messages`.
   */
  readonly groups: readonly (readonly [state: CellState, set: number, message: number])[];
  readonly replicas: readonly (readonly [count: number, set: number])[];
}

export interface Notice {
  readonly state: string;
  readonly subject: string;
  readonly message: string;
  readonly resource?: string;
  readonly cluster?: string;
}

/**
 * The answer to `/api/fleet`: every resource on every cluster. Clusters with equal status are sent as one group, so a
 * million cells take a few thousand groups.
 */
export interface GridSnapshot {
  readonly headline: string;
  readonly state: CellState;
  readonly counts: string;
  readonly sequence: number;
  readonly clusters: readonly ClusterColumn[];
  /** Sets of clusters, each as a bitmap in base64. Bit N stands for `clusters[N]`. */
  readonly sets: readonly string[];
  readonly messages: readonly string[];
  readonly resources: readonly ResourceRow[];
  readonly rollouts: readonly Notice[];
  readonly notices: readonly Notice[];
  readonly noticesLeftOut: number;
}

export interface PanelLine {
  readonly lead?: string;
  readonly text: string;
  readonly state?: string;
  readonly time?: number;
}

export interface PanelSection {
  readonly title: string;
  readonly lines?: readonly PanelLine[];
  /** The first row is the header. */
  readonly table?: readonly (readonly string[])[];
}
