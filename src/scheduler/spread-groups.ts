import { sum } from '../base/collections.js';

export interface Bounds {
  readonly min: number;
  /** Infinity where the policy gives none. */
  readonly max: number;
}

export interface GroupSummary {
  readonly name: string;
  readonly clusters: number;
  readonly score: number;
}

interface Options {
  readonly tieBreak: (a: string, b: string) => number;
  /**
   * Also return choices with more groups than the minimum, last. A second spread constraint may need the extra groups.
   */
  readonly extend?: boolean;
}

/**
 * Limits the search through combinations of groups: three of a hundred zones can already be chosen in 161,700 ways.
 * Past this many steps, the best groups are simply taken in order.
 */
const SEARCH_LIMIT = 5000;

/**
 * The sets of groups that meet `bounds` and hold at least `minClusters` clusters, best first. Each set is ordered by
 * score.
 */
export function chooseGroups(
  groups: readonly GroupSummary[],
  bounds: Bounds,
  minClusters: number,
  options: Options,
): string[][] {
  const { tieBreak, extend } = options;
  const byScore = (a: GroupSummary, b: GroupSummary): number => b.score - a.score || tieBreak(a.name, b.name);
  const feasible = (subset: readonly GroupSummary[]): boolean =>
    subset.length >= bounds.min &&
    subset.length <= bounds.max &&
    sum(subset.map(({ clusters }) => clusters)) >= minClusters;
  const growing = (order: readonly GroupSummary[]): GroupSummary[][] =>
    order.map((_, index) => order.slice(0, index + 1)).filter(feasible);

  const smallestFirst = groups.toSorted((a, b) => a.clusters - b.clusters || byScore(a, b));
  const subsets = enumerate(smallestFirst, bounds.max, feasible);
  const fallback = [...growing(groups.toSorted(byScore)), ...growing(smallestFirst.toReversed())];
  const choices = subsets
    ? [...bestFirst(subsets.map((subset) => subset.toSorted(byScore))), ...(extend ? fallback : [])]
    : fallback;
  return choices.map((choice) => choice.map(({ name }) => name));
}

/**
 * A depth-first search for feasible sets of groups, which stops adding to a set once it is feasible. Undefined past
 * SEARCH_LIMIT.
 */
function enumerate(
  groups: readonly GroupSummary[],
  max: number,
  feasible: (subset: readonly GroupSummary[]) => boolean,
): GroupSummary[][] | undefined {
  const found: GroupSummary[][] = [];
  let steps = 0;
  const visit = (subset: GroupSummary[], from: number): void => {
    if (feasible(subset)) return void found.push(subset);
    if (subset.length >= max) return;
    groups.slice(from).every((group, offset) => {
      visit([...subset, group], from + offset + 1);
      return ++steps <= SEARCH_LIMIT;
    });
  };
  visit([], 0);
  return steps <= SEARCH_LIMIT ? found : undefined;
}

/**
 * Sorts sets of groups by total score, then by number of clusters. As in Karmada, if the first few groups of the best
 * set are themselves one of the sets, that smaller set goes first.
 */
function bestFirst(subsets: readonly GroupSummary[][]): GroupSummary[][] {
  const ordered = subsets
    .map((groups) => ({
      groups,
      score: sum(groups.map(({ score }) => score)),
      size: sum(groups.map(({ clusters }) => clusters)),
    }))
    .sort((a, b) => b.score - a.score || b.size - a.size)
    .map(({ groups }) => groups);
  if (ordered.length === 0) return [];
  const best = ordered.reduce((choice, other) =>
    other.length < choice.length && other.every((group, index) => group === choice[index]) ? other : choice,
  );
  return [best, ...ordered.filter((subset) => subset !== best)];
}
