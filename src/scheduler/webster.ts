import { sum } from '../base/collections.js';
import { compareText } from '../base/json.js';

/** Orders clusters that nothing else tells apart. */
export type TieBreak = (a: string, b: string) => number;

function hash(text: string, seed: number): number {
  let value = seed;
  for (let index = 0; index < text.length; index++) value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  // FNV alone leaves names that differ in their last character in the same order for most seeds.
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/** A different order for each resource, so that many small workloads spread evenly. */
export function tieBreakFor(resource: string): TieBreak {
  const seed = hash(resource, 0x811c9dc5);
  return (a, b) => hash(a, seed) - hash(b, seed) || compareText(a, b);
}

/**
 * Webster (Sainte-Laguë) apportionment: each seat goes to the greatest `votes / (2 × seats + 1)`. A tie goes to the
 * cluster with fewer seats, then to one that `previous` shows to have held that seat. Clusters with none are left out.
 */
export function webster(
  total: number,
  votes: ReadonlyMap<string, number>,
  tieBreak: TieBreak,
  previous?: ReadonlyMap<string, number>,
): Map<string, number> {
  const all = sum(votes.values());
  const parties: Party[] = [];
  for (const [name, count] of votes) {
    // Most seats are certain. Only a few per cluster are contested, whatever the total.
    const seats = Math.floor((count / all) * Math.max(0, total - votes.size));
    if (count > 0) parties.push({ name, count, seats, held: previous?.get(name) ?? 0 });
  }
  const compare = (a: Party, b: Party): number =>
    b.count / (2 * b.seats + 1) - a.count / (2 * a.seats + 1) ||
    a.seats - b.seats ||
    Number(b.held > b.seats) - Number(a.held > a.seats) ||
    tieBreak(a.name, b.name);
  for (let at = parties.length >> 1; at >= 0; at--) sink(parties, at, compare);
  for (let left = total - sum(parties.map(({ seats }) => seats)); left > 0 && parties[0]; left--) {
    parties[0].seats++;
    sink(parties, 0, compare);
  }
  return new Map(parties.filter(({ seats }) => seats > 0).map(({ name, seats }) => [name, seats]));
}

interface Party {
  readonly name: string;
  readonly count: number;
  readonly held: number;
  seats: number;
}

/** Restores a binary heap. Sorting every bid instead took a third of the time of scheduling over 100 clusters. */
function sink(heap: Party[], start: number, compare: (a: Party, b: Party) => number): void {
  const party = heap[start];
  for (let at = start; party;) {
    const left = heap[2 * at + 1];
    const right = heap[2 * at + 2];
    const first = left && right && compare(right, left) < 0 ? right : left;
    if (!first || compare(party, first) <= 0) return;
    heap[at] = first;
    at = 2 * at + (first === left ? 1 : 2);
    heap[at] = party;
  }
}
