import type { WorkFile } from '../../api/protocol/work.js';

/** What a hub knows about getting the real values of Charts. Other callers of `decide` have no key, and need none. */
export interface ValuesOutlook {
  /** The public halves of the hub's age keys. */
  readonly recipients: readonly string[];
  /** By `chartValuesKey`: the values ids whose last render failed, and why. */
  readonly failures: ReadonlyMap<string, { readonly ids: readonly string[]; readonly message: string }>;
}

/** Asks the hub to render a Chart with real values, for one cluster. */
export interface ValuesRequest {
  readonly chart: string;
  readonly cluster: string;
  /** The values ids that the cluster lacks. */
  readonly ids: readonly string[];
  /** The Works with tokens that wait for these values. */
  readonly works: readonly WorkFile[];
  /** A workload of the Chart is failing over. */
  readonly isUrgent: boolean;
}
