import type { Lineage } from '../protocol/sealed-fields.js';

/** The real values behind the tokens of one render of a Chart. */
export interface ValuesRevision {
  /** The `valuesIdOf` the tokens. */
  readonly id: string;
  /** An age file that only the hub can open. */
  readonly ciphertext: string;
  /**
   * The cluster has moved on to another revision. These values serve the Works that still have their tokens, and no
   * other: a revert must start from the passwords that the cluster has now.
   */
  readonly isSuperseded?: boolean;
}

/** The generated and encrypted values that one Chart has on one cluster. */
export interface ChartValues {
  /** The Chart's `namespace/name`. */
  readonly chart: string;
  readonly cluster: string;
  /** The hub's public key that the revisions are encrypted to. */
  readonly recipient: string;
  /** Without the marks of adopted values, which come from plaintext and so are kept in the ciphertexts. */
  readonly lineage: Lineage;
  /** The id of the last report of live values that was adopted. */
  readonly adopted?: string;
  /** Oldest first. */
  readonly revisions: readonly ValuesRevision[];
}

/** The key for the hashes of encrypted values, which outlives the hub's age keys. */
export interface StoredHashKey {
  /** The hub's public key that it is encrypted to. */
  readonly recipient: string;
  readonly ciphertext: string;
}

/** By `chartValuesKey`. */
export type AllChartValues = ReadonlyMap<string, ChartValues>;

export const chartValuesKey = ({ chart, cluster }: Pick<ChartValues, 'chart' | 'cluster'>): string =>
  `${chart} ${cluster}`;
