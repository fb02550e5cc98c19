import { groupBy, sum } from '../base/collections.js';
import { type RankedCluster, capacityOf } from './divide.js';
import { type Bounds, type GroupSummary, chooseGroups } from './spread-groups.js';

/** A constraint on regions, zones, providers or the values of a label. */
export interface GroupConstraint extends Bounds {
  readonly by: string;
  groupOf(cluster: string): string;
}

export interface SpreadRequest {
  readonly clusters: Bounds;
  readonly groupings: readonly GroupConstraint[];
  /** The replicas that the selection must have room for: in each cluster, or if `divided`, together. */
  readonly replicas: number;
  readonly divided: boolean;
  /** Prefer a choice that keeps every cluster that has the resource, if it has room. */
  readonly sticky?: boolean;
  readonly tieBreak: (a: string, b: string) => number;
}

export type SpreadSelection = { readonly selected: readonly RankedCluster[] } | { readonly failure: string };

/** How many combinations are tried when several groupings must hold at once. */
const ATTEMPT_LIMIT = 200;
const START_LIMIT = 20;

/** Picks the clusters that satisfy the spread constraints. `candidates` must be in rank order, and so is the result. */
export function selectClusters(candidates: readonly RankedCluster[], spread: SpreadRequest): SpreadSelection {
  if (candidates.length < spread.clusters.min) {
    return {
      failure: `The spread constraint needs ${spread.clusters.min} clusters, and ${candidates.length} can take it`,
    };
  }
  if (spread.groupings.length === 0) return selectByCluster(candidates, spread);
  for (const grouping of spread.groupings) {
    const found = countGroups(candidates, grouping);
    if (found < grouping.min) {
      return {
        failure: `The spread constraint needs ${grouping.min} values of ${grouping.by}, and the clusters that can take it have ${found}`,
      };
    }
  }
  const selected = selectByGroups(candidates, spread);
  return selected ? { selected } : { failure: 'No choice of clusters was found that meets all the spread constraints' };
}

function selectByGroups(candidates: readonly RankedCluster[], spread: SpreadRequest): RankedCluster[] | undefined {
  const { groupings, clusters, replicas, sticky } = spread;
  const pools = (): Iterable<readonly RankedCluster[]> => narrow(candidates, spread, 0, { attempts: ATTEMPT_LIMIT });
  const withinLimit = (selection: readonly RankedCluster[]): boolean =>
    selection.length <= Math.max(clusters.max, ...groupings.map((each) => countGroups(selection, each)));

  const holders = sticky ? candidates.filter(({ placed }) => placed) : [];
  for (const pool of holders.length > 0 ? pools() : []) {
    if (!holders.every((holder) => pool.includes(holder))) continue;
    const selection = cover(pool, spread, holders);
    if (withinLimit(selection) && sum(selection.map(capacityOf)) >= replicas) return selection;
  }
  // With several groupings the best cluster may be a poor start, which leaves too many groups for the others to cover.
  for (const pool of pools()) {
    for (const start of pool.slice(0, START_LIMIT)) {
      const selection = cover(pool, spread, [start]);
      if (withinLimit(selection)) return selection;
    }
  }
  const [best] = pools();
  return best && cover(best, spread, []);
}

function selectByCluster(
  candidates: readonly RankedCluster[],
  { clusters, replicas, divided }: SpreadRequest,
): SpreadSelection {
  const chosen = candidates.slice(0, clusters.max);
  const others = candidates.slice(chosen.length);
  const short = (): boolean => divided && sum(chosen.map(capacityOf)) < replicas;
  for (let slot = chosen.length - 1; slot >= 0 && others.length > 0 && short(); slot--) {
    const largest = others.reduce((best, other) => (capacityOf(other) > capacityOf(best) ? other : best));
    const present = chosen[slot];
    if (!present || capacityOf(largest) <= capacityOf(present)) continue;
    chosen[slot] = largest;
    others[others.indexOf(largest)] = present;
  }
  if (short()) return { failure: `No ${chosen.length} clusters together have room for ${replicas} replicas` };
  return { selected: candidates.filter((candidate) => chosen.includes(candidate)) };
}

function countGroups(clusters: readonly RankedCluster[], grouping: GroupConstraint): number {
  return new Set(clusters.map(({ name }) => grouping.groupOf(name))).size;
}

/** The clusters of each choice of groups that meets every grouping, the best choice first. */
function* narrow(
  pool: readonly RankedCluster[],
  spread: SpreadRequest,
  index: number,
  budget: { attempts: number },
): Generator<readonly RankedCluster[]> {
  const grouping = spread.groupings[index];
  if (!grouping) {
    if (spread.groupings.every((each) => countGroups(pool, each) >= each.min)) yield pool;
    return;
  }
  const groups = [...groupBy(pool, ({ name }) => grouping.groupOf(name))].map(([name, clusters]): GroupSummary => ({
    name,
    clusters: clusters.length,
    score: scoreGroup(clusters, grouping, spread),
  }));
  const extend = spread.groupings.length > 1;
  for (const names of chooseGroups(groups, grouping, spread.clusters.min, { tieBreak: spread.tieBreak, extend })) {
    if (budget.attempts-- <= 0) break;
    const narrowed = pool.filter(({ name }) => names.includes(grouping.groupOf(name)));
    yield* narrow(narrowed, spread, index + 1, budget);
  }
}

/** Room counts a thousand times more than already having the resource. */
function scoreGroup(
  clusters: readonly RankedCluster[],
  grouping: GroupConstraint,
  { replicas, divided, clusters: bounds }: SpreadRequest,
): number {
  const meanScore = (taken: readonly RankedCluster[]): number =>
    taken.length === 0 ? 0 : Math.floor((100 * taken.filter(({ placed }) => placed).length) / taken.length);
  if (!divided) {
    const roomy = clusters.filter((cluster) => capacityOf(cluster) >= replicas);
    return 1000 * roomy.length + meanScore(roomy);
  }
  const goal = Math.ceil(replicas / grouping.min);
  const taken: RankedCluster[] = [];
  let capacity = 0;
  for (const cluster of clusters) {
    if (taken.length >= Math.max(bounds.min, grouping.min) && capacity >= goal) break;
    taken.push(cluster);
    capacity += capacityOf(cluster);
  }
  return 1000 * Math.min(goal, capacity) + meanScore(taken);
}

/** From `start`: a cluster of each group, even past the limit on clusters, and then the best of the rest up to that limit. */
function cover(
  pool: readonly RankedCluster[],
  { groupings, clusters }: SpreadRequest,
  start: readonly RankedCluster[],
): RankedCluster[] {
  const chosen = new Set<RankedCluster>();
  const covered = new Set<string>();
  const groupsOf = ({ name }: RankedCluster): string[] => groupings.map((each) => `${each.by} ${each.groupOf(name)}`);
  const choose = (cluster: RankedCluster): void => {
    chosen.add(cluster);
    for (const group of groupsOf(cluster)) covered.add(group);
  };
  start.forEach(choose);
  // Those that cover the most groups at once go first.
  for (let gain = groupings.length; gain > 0; gain--) {
    for (const cluster of pool) {
      if (groupsOf(cluster).filter((group) => !covered.has(group)).length >= gain) choose(cluster);
    }
  }
  for (const cluster of pool) if (chosen.size < clusters.max) chosen.add(cluster);
  return pool.filter((cluster) => chosen.has(cluster));
}
