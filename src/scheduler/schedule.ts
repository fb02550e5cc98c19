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
  /** Absent for a kind without replicas, such as a ConfigMap. Every selected cluster then gets a copy. */
  readonly replicas?: number;
  /** The resource requests of one replica. */
  readonly request?: ResourceList;
  /** Filters that come from the resource and not from its policy, such as that the cluster serves its kind. */
  readonly filters: readonly Filter[];
  readonly previous?: Schedule;
  /**
   * Ignore the previous assignments, and start again from the first affinity term. A WorkloadRebalancer asks for this.
   */
  readonly fresh: boolean;
  readonly tieBreak: TieBreak;
}

export interface ScheduleResult {
  readonly schedule: Schedule;
  /** The clusters that a filter ruled out, with its reason. */
  readonly rejected: readonly Rejection[];
}

interface SchedulerState {
  readonly fleet: FleetView;
  readonly capacity: CapacityTracker;
}

const NO_WEIGHTS: readonly StaticWeight[] = [];

export function countsByCluster(assignments: readonly Assignment[] = []): Map<string, number> {
  return new Map(
    assignments.flatMap(({ clusters, replicas = 0 }) => clusters.names.map((name) => [name, replicas] as const)),
  );
}

/**
 * Schedules one resource. The terms of `clusterAffinities` are tried in order until one succeeds. As in Karmada, the
 * search starts at the term in use, so a workload does not move back when an earlier term's clusters return.
 */
export function schedule(request: ScheduleRequest, state: SchedulerState): ScheduleResult {
  const { placement, previous, fresh } = request;
  const terms = affinityTermsOf(placement);
  const inUse = fresh ? 0 : terms.findIndex(({ affinityName }) => affinityName === previous?.affinityName);
  const [first = terms[0], ...later] = terms.slice(Math.max(0, inUse));

  let result = new TermScheduler(request, state, first).run();
  for (const term of result.schedule.reason === 'Success' ? [] : later) {
    const next = new TermScheduler(request, state, term).run();
    if (next.schedule.reason === 'Success') return next;
    // NoClusterFit removes the resource everywhere. Prefer a later term's failure that keeps it where it runs.
    if (result.schedule.reason === 'NoClusterFit' && next.schedule.assignments.length > 0) result = next;
  }
  return result;
}

/** Schedules under one affinity term: filter the clusters, rank them, select by spread constraints, assign replicas. */
class TermScheduler {
  readonly #strategy: Strategy;
  /** The clusters that match the term, then those that match each of its overflow affinities. */
  readonly #tiers: ClusterSet[];
  readonly #filters: Filter[];
  /** The clusters that the previous schedule assigned. */
  readonly #placed: ClusterSet;

  constructor(
    private readonly request: ScheduleRequest,
    private readonly state: SchedulerState,
    private readonly term: PlacementTerm,
  ) {
    const { placement, replicas, previous, filters } = request;
    const { fleet } = state;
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
    const { fleet, capacity } = this.state;
    const { eligible, rejected } = applyFilters(fleet.all, this.#filters, this.#placed);
    if (eligible.size === 0)
      return { schedule: this.#failure('NoClusterFit', describeNoClusterFit(rejected)), rejected };
    const result = this.#placeAmong(eligible);
    if (this.#strategy === 'Static' && result.reason === 'Success') {
      capacity.ties.record(eligible, digestCached(this.#weights), result.assignments);
    }
    return { schedule: result, rejected };
  }

  #placeAmong(eligible: ClusterSet): Schedule {
    const { previous, fresh, replicas } = this.request;
    const isDuplicated = this.#strategy === 'Duplicated';
    if (!fresh && previous?.reason === 'Success' && previous.basis === this.#basis(this.#placed, eligible)) {
      const assignments = isDuplicated ? [{ clusters: this.#placed, replicas }] : previous.assignments;
      return this.#success(assignments, previous.basis);
    }
    const spread = this.#spread();
    if (isDuplicated && !spread) return this.#success([{ clusters: eligible, replicas }]);

    const ranked = this.#rank(eligible);
    const selection = spread ? selectClusters(ranked, spread) : { selected: ranked };
    if ('failure' in selection) return this.#failure('SchedulerError', selection.failure);
    return this.#assign(selection.selected, eligible);
  }

  /**
   * A digest of the inputs whose change should move replicas. While it stays the same, the previous schedule is kept.
   * - Free capacity is left out, or replicas would move with every report.
   * - Dynamic and Aggregated division count only the clusters in use, so a new cluster moves nothing.
   * - Duplicated leaves out the replica count, so that scaling does not choose clusters again.
   */
  #basis(placed: ClusterSet, eligible = applyFilters(this.state.fleet.all, this.#filters, placed).eligible): string {
    const { placement, replicas } = this.request;
    const { fleet } = this.state;
    // Do not change what goes into this digest. Existing ledgers store it, and a mismatch would make the hub divide
    // every resource's replicas anew after an upgrade.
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
    const { fleet } = this.state;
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
    const { fleet, capacity } = this.state;
    const assigned = countsByCluster(previous?.assignments);
    const rules = this.#weights.map(({ targetCluster, weight }) => ({
      weight,
      clusters: fleet.matching(targetCluster),
    }));
    const needsRoom = Boolean(replicas) && (this.#strategy !== 'Static' || this.#spread() !== undefined);
    rules.sort((a, b) => b.weight - a.weight);
    const silent = fleet.withLiveness('Silent');
    const clusters = eligible.names.map((name): RankedCluster => ({
      name,
      tier: this.#tiers.length === 1 ? 0 : this.#tiers.findIndex((tier) => tier.has(name)),
      placed: assigned.has(name),
      assigned: assigned.get(name) ?? 0,
      free: needsRoom ? capacity.free(name, request) : 0,
      weight: rules.find((rule) => rule.clusters.has(name))?.weight,
      silent: silent.has(name),
    }));
    return rank(clusters, tieBreak);
  }

  #assign(selected: readonly RankedCluster[], eligible: ClusterSet): Schedule {
    const { replicas, fresh } = this.request;
    const all = selected.length === eligible.size ? eligible : ClusterSet.of(selected.map(({ name }) => name));
    if (this.#strategy === 'Duplicated' || replicas === undefined) return this.#success([{ clusters: all, replicas }]);
    if (replicas === 0) {
      // A workload scaled to zero stays on its clusters, so that its volume claims and revision history are not
      // deleted.
      const staying = all.intersect(this.#placed);
      return this.#success([{ clusters: staying.size > 0 ? staying : all, replicas }]);
    }
    const tieBreak =
      this.#strategy === 'Static'
        ? this.state.capacity.ties.bounded(eligible, digestCached(this.#weights), selected, this.request.tieBreak)
        : this.request.tieBreak;
    const counts = divide(selected, { strategy: this.#strategy, replicas, fresh, tieBreak });
    if (!counts) {
      const reported = selected.some(({ name }) => this.state.fleet.get(name).status?.resourceSummary);
      const message =
        reported || sum(selected.map(capacityOf)) > 0
          ? `The eligible clusters have too little room for ${replicas} replicas. Add capacity, or widen the placement`
          : `The eligible clusters have reported no capacity yet, so ${replicas} replicas wait. Check that their agents run`;
      return this.#failure('Unschedulable', message);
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

  /**
   * A failed schedule keeps the previous assignments on clusters that are still members. Only NoClusterFit drops them.
   */
  #failure(reason: ScheduleReason, message: string): Schedule {
    const { previous, replicas, request, fresh } = this.request;
    const kept = reason === 'NoClusterFit' ? [] : restrictGroups(previous?.assignments ?? [], this.state.fleet.all);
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

/**
 * Whether the placement's spread constraints have no effect. As in Karmada, that is so when replicas are divided by
 * static weights, listed or default, unless `weightPreference` is present but lists no weights.
 */
export function ignoresSpread(placement: Placement): boolean {
  const preference = placement.replicaScheduling?.weightPreference;
  return strategyOf(placement) === 'Static' && (!preference || Boolean(preference.staticWeightList?.length));
}

/** The filters that rule a cluster out because of its agent. No edit to the policy or the Cluster fixes that. */
const AGENT_FILTERS = ['Unreachable', 'NotReporting'];

function describeNoClusterFit(rejected: readonly Rejection[]): string {
  if (rejected.length === 0) return 'The fleet has no clusters. Add one with `gitmada join`';
  const tally = rejected.map(
    ({ clusters, message }) => `${clusters.size > 1 ? 'each of ' : ''}${clusters.toString()} ${message}`,
  );
  const nextStep = rejected.some(({ reason }) => AGENT_FILTERS.includes(reason))
    ? 'Check the agents of the clusters that are not reporting'
    : "Change the policy's placement or the Clusters";
  return `No cluster fits: ${tally.join('; ')}. ${nextStep}`;
}
