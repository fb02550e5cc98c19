import { sum } from '../base/collections.js';
import { compareText } from '../base/json.js';

/** Compares the names of two clusters that rank equally in every other way. */
export type TieBreak = (a: string, b: string) => number;

function hash(text: string, seed: number): number {
  let value = seed;
  for (let index = 0; index < text.length; index++) value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  // Mix the bits. With FNV alone, names such as edge-1 and edge-2 would sort the same way for most resources.
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/**
 * Orders clusters by a hash of their name and the resource's key. Each resource thus prefers different clusters, and
 * many small workloads spread evenly.
 */
export function tieBreakFor(resource: string): TieBreak {
  const seed = hash(resource, 0x811c9dc5);
  return (a, b) => hash(a, seed) - hash(b, seed) || compareText(a, b);
}

/**
 * Divides replicas by weight with Webster's (Sainte-Laguë) method for seats in a parliament, as Karmada does. Each
 * replica, or seat, goes to the cluster with the greatest `votes / (2 × seats + 1)`, where votes are its weight. A tie
 * goes to the cluster with fewer replicas, then to one that had this replica in `previous`. Zero shares are left out.
 */
export function webster(
  total: number,
  votes: ReadonlyMap<string, number>,
  tieBreak: TieBreak,
  previous?: ReadonlyMap<string, number>,
): Map<string, number> {
  const all = sum(votes.values());
  const shares: Share[] = [];
  for (const [name, count] of votes) {
    // Start from a lower bound on each share, so that the loop below runs about twice per cluster, not once per
    // replica.
    const seats = Math.floor((count / all) * Math.max(0, total - votes.size));
    if (count > 0) shares.push({ name, count, seats, assigned: previous?.get(name) ?? 0 });
  }
  const compare = (a: Share, b: Share): number =>
    b.count / (2 * b.seats + 1) - a.count / (2 * a.seats + 1) ||
    a.seats - b.seats ||
    Number(b.assigned > b.seats) - Number(a.assigned > a.seats) ||
    tieBreak(a.name, b.name);
  for (let at = shares.length >> 1; at >= 0; at--) siftDown(shares, at, compare);
  for (let left = total - sum(shares.map(({ seats }) => seats)); left > 0 && shares[0]; left--) {
    shares[0].seats++;
    siftDown(shares, 0, compare);
  }
  return new Map(shares.filter(({ seats }) => seats > 0).map(({ name, seats }) => [name, seats]));
}

interface Share {
  readonly name: string;
  readonly count: number;
  readonly assigned: number;
  seats: number;
}

/**
 * Moves an entry of a binary heap down to its place. `webster` uses a heap because sorting the shares instead took a
 * third of all scheduling time at 100 clusters.
 */
function siftDown(heap: Share[], start: number, compare: (a: Share, b: Share) => number): void {
  const share = heap[start];
  for (let at = start; share;) {
    const left = heap[2 * at + 1];
    const right = heap[2 * at + 2];
    const first = left && right && compare(right, left) < 0 ? right : left;
    if (!first || compare(share, first) <= 0) return;
    heap[at] = first;
    at = 2 * at + (first === left ? 1 : 2);
    heap[at] = share;
  }
}
