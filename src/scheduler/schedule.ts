import { ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../api/ledger/cluster-set.js';
import type { Assignment, Schedule, ScheduleReason } from '../api/ledger/ledger.js';
import { type PlacementTerm, affinityTermsOf, tiersOf } from '../api/source/affinity.js';
import type { ResourceList } from '../api/source/cluster.js';
import type { Placement, StaticWeight } from '../api/source/policy.js';
import { groupBy, sum } from '../base/collections.js';
import { digest, digestCached } from '../base/json.js';
import type { CapacityTracker } from './capacity.js';
import { type RankedCluster, type Strategy, capacityOf, divide, rank, strategyOf } from './divide.js';
import {
  type Filter,
  type Rejection,
  applyFilters,
  describeSpread,
  placementFilters,
  spreadGroupOf,
} from './filters.js';
import type { FleetView } from './fleet-view.js';
import { type SpreadRequest, selectClusters } from './spread.js';
import type { TieBreak } from './webster.js';

export interface ScheduleRequest {
  readonly placement: Placement;
  /** Absent for a kind without replicas, which goes whole to every selected cluster. */
  readonly replicas?: number;
  readonly request?: ResourceList;
  /** What the resource itself asks of a cluster, such as serving its kind. */
  readonly filters: readonly Filter[];
  readonly previous?: Schedule;
  /** Forget where it is now, and start again from the first affinity term. */
  readonly fresh: boolean;
  readonly tieBreak: TieBreak;
}

export interface ScheduleResult {
  readonly schedule: Schedule;
  /** Why each cluster that is no candidate is not. */
  readonly rejected: readonly Rejection[];
  /** The candidates' figures, in rank order. Absent where nothing had to be worked out. */
  readonly ranked?: readonly RankedCluster[];
}

interface Surroundings {
  readonly fleet: FleetView;
  readonly capacity: CapacityTracker;
}

const NO_WEIGHTS: readonly StaticWeight[] = [];

export function countsByCluster(assignments: readonly Assignment[] = []): Map<string, number> {
  return new Map(
    assignments.flatMap(({ clusters, replicas = 0 }) => clusters.names.map((name) => [name, replicas] as const)),
  );
}

/** Filter, select, divide: for each affinity term from the one in use, until one succeeds. It never goes back to an earlier one. */
export function schedule(request: ScheduleRequest, surroundings: Surroundings): ScheduleResult {
  const { placement, previous, fresh } = request;
  const terms = affinityTermsOf(placement);
  const inUse = fresh ? 0 : terms.findIndex(({ affinityName }) => affinityName === previous?.affinityName);
  const [first = terms[0], ...later] = terms.slice(Math.max(0, inUse));

  let result = new Attempt(request, surroundings, first).run();
  for (const term of result.schedule.reason === 'Success' ? [] : later) {
    const next = new Attempt(request, surroundings, term).run();
    if (next.schedule.reason === 'Success') return next;
    // A term that has clusters but no room yet is no reason to take the resource away from where it runs.
    if (result.schedule.reason === 'NoClusterFit' && next.schedule.assignments.length > 0) result = next;
  }
  return result;
}

/** One run of the pipeline, for one affinity term. */
class Attempt {
  readonly #strategy: Strategy;
  /** The clusters of the affinity, then those of each of its overflow affinities. */
  readonly #tiers: ClusterSet[];
  readonly #filters: Filter[];
  readonly #placed: ClusterSet;

  constructor(
    private readonly request: ScheduleRequest,
    private readonly surroundings: Surroundings,
    private readonly term: PlacementTerm,
  ) {
    const { placement, replicas, previous, filters } = request;
    const { fleet } = surroundings;
    this.#strategy = replicas === undefined ? 'Duplicated' : strategyOf(placement);
    this.#tiers = (replicas === undefined ? [term] : tiersOf(term)).map((affinity) => fleet.matching(affinity));
    this.#filters = [
      {
        reason: 'ClusterAffinity',
        message: 'does not match the cluster affinity',
        passing: ClusterSet.union(this.#tiers),
      },
      ...filters,
      ...placementFilters(fleet, placement, this.#strategy !== 'Duplicated'),
    ];
    this.#placed = clustersOf(previous?.assignments ?? []);
  }

  run(): ScheduleResult {
    const { fleet, capacity } = this.surroundings;
    const { eligible, rejected } = applyFilters(fleet.all, this.#filters, this.#placed);
    if (eligible.size === 0) return { schedule: this.#failure('NoClusterFit', describeNoFit(rejected)), rejected };
    const outcome = this.#placeAmong(eligible);
    if (this.#strategy === 'Static' && outcome.schedule.reason === 'Success') {
      capacity.ties.record(eligible, digestCached(this.#weights), outcome.schedule.assignments);
    }
    return { ...outcome, rejected };
  }

  #placeAmong(eligible: ClusterSet): Omit<ScheduleResult, 'rejected'> {
    const { previous, fresh, replicas } = this.request;
    const copied = this.#strategy === 'Duplicated';
    if (!fresh && previous?.reason === 'Success' && previous.basis === this.#basis(this.#placed, eligible)) {
      const assignments = copied ? [{ clusters: this.#placed, replicas }] : previous.assignments;
      return { schedule: this.#success(assignments, previous.basis) };
    }
    const spread = this.#spread();
    if (copied && !spread) return { schedule: this.#success([{ clusters: eligible, replicas }]) };

    const ranked = this.#rank(eligible);
    const selection = spread ? selectClusters(ranked, spread) : { selected: ranked };
    if ('failure' in selection) return { schedule: this.#failure('SchedulerError', selection.failure), ranked };
    return { schedule: this.#assign(selection.selected, eligible), ranked };
  }

  /**
   * What may move a resource. Capacity is never part of it. A division by capacity also ignores clusters that it does
   * not use, so a join moves nothing; copies and static weights follow the whole eligible set. Copies are scaled
   * where they are.
   */
  #basis(
    placed: ClusterSet,
    eligible = applyFilters(this.surroundings.fleet.all, this.#filters, placed).eligible,
  ): string {
    const { placement, replicas } = this.request;
    const { fleet } = this.surroundings;
    // Ledgers hold this digest, so its form is fixed: a change to it would divide every resource anew.
    const { clusterAffinities, ...rest } = placement;
    const named = this.term.affinityName === undefined ? undefined : this.term;
    const considered = this.#byCapacity ? placed.intersect(eligible) : eligible;
    const weighted =
      this.#strategy === 'Static' ? this.#weights.map(({ targetCluster }) => fleet.matching(targetCluster)) : [];
    const groups = this.#spread()?.groupings.map((grouping) => considered.names.map((name) => grouping.groupOf(name)));
    return digest([
      clusterAffinities ? [rest, named] : digestCached(placement),
      this.#strategy === 'Duplicated' ? undefined : replicas,
      considered,
      weighted,
      groups,
    ]);
  }

  get #byCapacity(): boolean {
    return this.#strategy === 'Dynamic' || this.#strategy === 'Aggregated';
  }

  get #weights(): readonly StaticWeight[] {
    return this.request.placement.replicaScheduling?.weightPreference?.staticWeightList ?? NO_WEIGHTS;
  }

  #spread(): SpreadRequest | undefined {
    const { placement, replicas = 0, fresh, tieBreak } = this.request;
    const constraints = placement.spreadConstraints ?? [];
    if (constraints.length === 0 || ignoresSpread(placement)) return undefined;
    const { fleet } = this.surroundings;
    const bounded = constraints.map((constraint) => ({
      by: describeSpread(constraint),
      min: constraint.minGroups || 1,
      max: constraint.maxGroups || Infinity,
      groupOf: (cluster: string) => spreadGroupOf(constraint, fleet.get(cluster)) ?? '',
    }));
    return {
      clusters: bounded.find(({ by }) => by === 'cluster') ?? { min: 1, max: Infinity },
      groupings: bounded.filter(({ by }) => by !== 'cluster'),
      replicas,
      divided: this.#strategy !== 'Duplicated',
      sticky: this.#strategy !== 'Duplicated' && !fresh,
      tieBreak,
    };
  }

  #rank(eligible: ClusterSet): RankedCluster[] {
    const { previous, replicas, request, tieBreak } = this.request;
    const { fleet, capacity } = this.surroundings;
    const held = countsByCluster(previous?.assignments);
    const rules = this.#weights.map(({ targetCluster, weight }) => ({
      weight,
      clusters: fleet.matching(targetCluster),
    }));
    const needsRoom = Boolean(replicas) && (this.#strategy !== 'Static' || this.#spread() !== undefined);
    rules.sort((a, b) => b.weight - a.weight);
    const silent = fleet.withLiveness('Silent');
    const figures = eligible.names.map((name): RankedCluster => ({
      name,
      tier: this.#tiers.length === 1 ? 0 : this.#tiers.findIndex((tier) => tier.has(name)),
      placed: held.has(name),
      held: held.get(name) ?? 0,
      free: needsRoom ? capacity.free(name, request) : 0,
      weight: rules.find(({ clusters }) => clusters.has(name))?.weight,
      silent: silent.has(name),
    }));
    return rank(figures, tieBreak);
  }

  #assign(selected: readonly RankedCluster[], eligible: ClusterSet): Schedule {
    const { replicas, fresh } = this.request;
    const all = selected.length === eligible.size ? eligible : ClusterSet.of(selected.map(({ name }) => name));
    if (this.#strategy === 'Duplicated' || replicas === undefined) return this.#success([{ clusters: all, replicas }]);
    if (replicas === 0) {
      // Scaled to zero, it stays where it was, so that its claims and its history do.
      const staying = all.intersect(this.#placed);
      return this.#success([{ clusters: staying.size > 0 ? staying : all, replicas }]);
    }
    const tieBreak =
      this.#strategy === 'Static'
        ? this.surroundings.capacity.ties.bounded(
            eligible,
            digestCached(this.#weights),
            selected,
            this.request.tieBreak,
          )
        : this.request.tieBreak;
    const counts = divide(selected, { strategy: this.#strategy, replicas, fresh, tieBreak });
    if (!counts) {
      const reported = selected.some(({ name }) => this.surroundings.fleet.get(name).status?.resourceSummary);
      const cause =
        reported || sum(selected.map(capacityOf)) > 0 ? 'have too little room' : 'have reported no capacity yet';
      return this.#failure('Unschedulable', `The clusters that could take its ${replicas} replicas ${cause}`);
    }
    const byCount = groupBy(counts, ([, count]) => count);
    return this.#success(
      [...byCount].map(([count, alike]) => ({ clusters: ClusterSet.of(alike.map(([name]) => name)), replicas: count })),
    );
  }

  #success(assignments: readonly Assignment[], basis = this.#basis(clustersOf(assignments))): Schedule {
    const { replicas, request } = this.request;
    return {
      reason: 'Success',
      assignments: mergeGroups(assignments),
      replicas,
      request,
      affinityName: this.term.affinityName,
      basis,
    };
  }

  /** A failure keeps what was assigned, on the clusters that are still there. Only "nowhere at all" takes it away. */
  #failure(reason: ScheduleReason, message: string): Schedule {
    const { previous, replicas, request, fresh } = this.request;
    const kept =
      reason === 'NoClusterFit' ? [] : restrictGroups(previous?.assignments ?? [], this.surroundings.fleet.all);
    return {
      reason,
      message,
      assignments: kept,
      replicas,
      request,
      affinityName: previous?.affinityName,
      rebalance: fresh || undefined,
    };
  }
}

/** As in Karmada, static weights overrule spread constraints, except under an empty `weightPreference`. */
export function ignoresSpread(placement: Placement): boolean {
  const preference = placement.replicaScheduling?.weightPreference;
  return strategyOf(placement) === 'Static' && (!preference || Boolean(preference.staticWeightList?.length));
}

function describeNoFit(rejected: readonly Rejection[]): string {
  if (rejected.length === 0) return 'The fleet has no clusters';
  const tally = rejected.map(
    ({ clusters, message }) => `${clusters.size > 1 ? 'each of ' : ''}${clusters.toString()} ${message}`,
  );
  return `No cluster fits: ${tally.join('; ')}`;
}
