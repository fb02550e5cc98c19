import { compareText } from './json.js';

/** The candidate that a word is most likely a misspelling of, if any is near enough. */
export function suggest(word: string, candidates: Iterable<string>): string | undefined {
  const allowed = Math.min(3, Math.max(1, Math.floor(word.length / 3)));
  return [...candidates]
    .filter((candidate) => candidate !== word && Math.abs(candidate.length - word.length) <= allowed)
    .map((candidate) => ({ candidate, distance: editDistance(word.toLowerCase(), candidate.toLowerCase()) }))
    .filter(({ distance }) => distance <= allowed)
    .sort((a, b) => a.distance - b.distance || compareText(a.candidate, b.candidate))[0]?.candidate;
}

/** A sentence to append to a message, such as ` Did you mean "x"?`, or '' if no candidate is close. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const nearest = suggest(word, candidates);
  return nearest === undefined ? '' : ` Did you mean "${nearest}"?`;
}

/**
 * Damerau-Levenshtein distance: an insertion, a deletion, a replacement and a swap of neighbours each count as one
 * edit.
 */
function editDistance(a: string, b: string): number {
  let older: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, j) => j);
  const at = (row: number[], j: number): number => row[j] ?? Infinity;
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? at(older, j - 1) + 1 : Infinity;
      row.push(Math.min(at(row, j) + 1, at(previous, j + 1) + 1, at(previous, j) + Number(a[i] !== b[j]), swap));
    }
    [older, previous] = [previous, row];
  }
  return at(previous, b.length);
}
