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
  /** The replicas that must fit: in the selected clusters together if `divided`, or else in each of them. */
  readonly replicas: number;
  readonly divided: boolean;
  /** Prefer a selection that keeps every cluster that runs the resource now, if that selection has enough room. */
  readonly sticky?: boolean;
  readonly tieBreak: (a: string, b: string) => number;
}

export type SpreadSelection = { readonly selected: readonly RankedCluster[] } | { readonly failure: string };

/** The most combinations of groups that are tried when several constraints must hold at once. */
const ATTEMPT_LIMIT = 200;
/**
 * For each combination of groups, `selectByGroups` tries at most this many clusters as the one to build the selection
 * around.
 */
const START_LIMIT = 20;

const FIX_MINIMUM = 'Lower minGroups, or let the placement match more clusters';

/** Picks the clusters that satisfy the spread constraints. `candidates` must be in rank order, and so is the result. */
export function selectClusters(candidates: readonly RankedCluster[], spread: SpreadRequest): SpreadSelection {
  if (candidates.length < spread.clusters.min) {
    return {
      failure: `The spread constraint needs ${spread.clusters.min} clusters, and the eligible ones number ${candidates.length}. ${FIX_MINIMUM}`,
    };
  }
  if (spread.groupings.length === 0) return selectByCluster(candidates, spread);
  for (const grouping of spread.groupings) {
    const found = countGroups(candidates, grouping);
    if (found < grouping.min) {
      return {
        failure: `The spread constraint needs ${grouping.min} values of ${grouping.by}, and the eligible clusters have ${found}. ${FIX_MINIMUM}`,
      };
    }
  }
  const selected = selectByGroups(candidates, spread);
  return selected
    ? { selected }
    : { failure: 'No choice of clusters was found that meets all the spread constraints. Relax one of them' };
}

function selectByGroups(candidates: readonly RankedCluster[], spread: SpreadRequest): RankedCluster[] | undefined {
  const { groupings, clusters, replicas, sticky } = spread;
  const pools = (): Iterable<readonly RankedCluster[]> => poolsOf(candidates, spread, 0, { attempts: ATTEMPT_LIMIT });
  const withinLimit = (selection: readonly RankedCluster[]): boolean =>
    selection.length <= Math.max(clusters.max, ...groupings.map((each) => countGroups(selection, each)));

  const inUse = sticky ? candidates.filter(({ placed }) => placed) : [];
  for (const pool of inUse.length > 0 ? pools() : []) {
    if (!inUse.every((cluster) => pool.includes(cluster))) continue;
    const selection = coverGroups(pool, spread, inUse);
    if (withinLimit(selection) && sum(selection.map(capacityOf)) >= replicas) return selection;
  }
  // With several constraints, starting from the best cluster can take more clusters than maxGroups allows. Try others
  // too.
  for (const pool of pools()) {
    for (const start of pool.slice(0, START_LIMIT)) {
      const selection = coverGroups(pool, spread, [start]);
      if (withinLimit(selection)) return selection;
    }
  }
  const [best] = pools();
  return best && coverGroups(best, spread, []);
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
  if (short())
    return {
      failure: `No ${chosen.length} clusters together have room for ${replicas} replicas. Raise maxGroups, or add capacity`,
    };
  return { selected: candidates.filter((candidate) => chosen.includes(candidate)) };
}

function countGroups(clusters: readonly RankedCluster[], grouping: GroupConstraint): number {
  return new Set(clusters.map(({ name }) => grouping.groupOf(name))).size;
}

/** For each choice of groups that meets every constraint, the clusters in those groups. The best choice comes first. */
function* poolsOf(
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
    yield* poolsOf(narrowed, spread, index + 1, budget);
  }
}

/**
 * Scores a group, such as a region, as Karmada does. It gets 1,000 points for each cluster that can hold all replicas
 * or, if they are divided, for each replica of the group's part that fits. Up to 100 more points go to the fraction of
 * its clusters that already run the resource.
 */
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

/**
 * Extends `start` with one cluster from each group that it lacks, even if that passes the maximum number of clusters.
 * Then adds the best of the other clusters, up to that maximum.
 */
function coverGroups(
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
  // Clusters that cover several missing groups at once, such as a new region and a new provider, are chosen first.
  for (let gain = groupings.length; gain > 0; gain--) {
    for (const cluster of pool) {
      if (groupsOf(cluster).filter((group) => !covered.has(group)).length >= gain) choose(cluster);
    }
  }
  for (const cluster of pool) if (chosen.size < clusters.max) chosen.add(cluster);
  return pool.filter((cluster) => chosen.has(cluster));
}
