// What the server sends to the page. It imports nothing, since it is compiled for both Node and the browser.

export type CellState = 'Failed' | 'Unhealthy' | 'Held' | 'Deleting' | 'Silent' | 'Pending' | 'Progressing' | 'Healthy';

/** Asked for every second or two, so it is small. */
export interface FeedStatus {
  readonly repository: string;
  /** Changes whenever the snapshot does. Absent until there is one. */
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
  /** With `region` and `provider` from its spec. */
  readonly labels: Readonly<Record<string, string>>;
}

export interface ResourceRow {
  readonly key: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** Worst first. Numbers are indexes into the snapshot's `sets` and `messages`. */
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

/** The whole grid, as groups. A million cells are a few thousand of them. */
export interface GridSnapshot {
  readonly headline: string;
  readonly state: CellState;
  readonly counts: string;
  readonly sequence: number;
  readonly clusters: readonly ClusterColumn[];
  /** Each in base64, with one bit for each of `clusters`. */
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
