/** A set of clusters, in which bit N stands for the snapshot's cluster N. */
export type ClusterBits = bigint;

export const NONE: ClusterBits = 0n;
export const ALL: ClusterBits = -1n;

export const bitOf = (index: number): ClusterBits => 1n << BigInt(index);

export function bitsWhere<Item>(items: readonly Item[], test: (item: Item) => boolean): ClusterBits {
  return items.reduce((bits, item, index) => (test(item) ? bits | bitOf(index) : bits), NONE);
}

export function decodeBits(base64: string): ClusterBits {
  const bytes = Array.from(atob(base64), (byte) => byte.charCodeAt(0).toString(16).padStart(2, '0'));
  return BigInt(`0x0${bytes.join('')}`);
}

/** The size of a set, which must not be `ALL`. */
export const countBits = (bits: ClusterBits): number => bits.toString(2).replaceAll('0', '').length;
