import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding, Claim, Wait } from '../../../api/ledger/ledger.js';
import type { Report } from '../../../api/protocol/report.js';
import { affinitiesOf } from '../../../api/source/affinity.js';
import type { Eviction, PurgePolicy } from '../../../api/source/failover.js';
import type { Placement, PropagationSpec } from '../../../api/source/policy.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { digest, digestCached } from '../../../base/json.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { Filter } from '../../../scheduler/filters.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { ScheduleRequest, ScheduleResult } from '../../../scheduler/schedule.js';
import { applicationCauses, preservedState, unhealthyClusters } from './application.js';
import { type EvictionCause, type FleetHealth, causesFor } from './causes.js';
import { isPurged } from './purge.js';
import type { EvictionRate } from './rate.js';

/** The resource to be scheduled, as far as eviction cares. */
export interface Subject {
  readonly key: ResourceKey;
  readonly claim: Claim;
  readonly templateDigest: string | undefined;
  /** As the last decision left it. */
  readonly binding: Binding | undefined;
  /** As the last pass of this decision left them. */
  readonly evictions: readonly Eviction[];
  /** Clusters that run it without being assigned, as one with a Job's share may. */
  readonly alsoOn: ClusterSet;
}

export interface Evicted {
  readonly scheduling: ScheduleResult;
  readonly evictions?: readonly Eviction[];
  readonly unhealthy?: Binding['unhealthy'];
  readonly waits: readonly Wait[];
  readonly wakeAt?: number;
}

function policyClusters(placement: Placement, fleet: FleetView): ClusterSet {
  return ClusterSet.union(
    /* mutant: policy-affinities */ affinitiesOf(placement).map((affinity) => fleet.matching(affinity)),
  );
}

const named = (causes: readonly EvictionCause[]): ClusterSet => ClusterSet.of(causes.map(({ cluster }) => cluster));

const assignedBy = ({ schedule }: ScheduleResult): ClusterSet => clustersOf(schedule.assignments);

type Scheduler = (request: ScheduleRequest) => ScheduleResult;

/** The scheduler never goes back to an earlier affinity term. What has to leave the last one may. */
function fromAnyTerm(run: Scheduler): Scheduler {
  return (request) => {
    const result = run(request);
    const { previous } = request;
    if (result.schedule.reason === 'Success' || previous?.affinityName === undefined) return result;
    return run({ ...request, previous: { ...previous, affinityName: undefined } });
  };
}

/** Whether a copy would be replaced. A cluster that gets one even if none leaves, as after an edit or a join, replaces none. */
function hasStandIn(
  gained: ClusterSet,
  leaving: ClusterSet,
  without: (leaving: ClusterSet) => ScheduleResult,
): boolean {
  if (gained.size === 0) return false;
  const anyway = assignedBy(without(ClusterSet.EMPTY));
  return anyway.intersect(leaving).size === 0 || /* mutant: gains-a-cluster */ gained.minus(anyway).size > 0;
}

/** Evicts by trial: a resource is scheduled without the clusters that it should leave, and leaves them only if that works. */
export class Evictor {
  readonly #causes = new Map<string, EvictionCause[]>();

  constructor(
    private readonly fleet: FleetView,
    private readonly health: FleetHealth,
    private readonly reports: ReadonlyMap<string, Report>,
    private readonly rate: EvictionRate,
    private readonly sequence: number,
  ) {}

  schedule(subject: Subject, request: ScheduleRequest, run: Scheduler): Evicted {
    const { spec } = subject.claim;
    const application = subject.binding?.run === undefined ? spec.failover?.application : undefined;
    const shared = this.#causesOf(spec);
    if (shared.length === 0 && !application && subject.evictions.length === 0)
      return { scheduling: run(request), waits: [] };

    const placed = ClusterSet.union([clustersOf(request.previous?.assignments ?? []), subject.alsoOn]);
    const { members, now } = this.health;
    const unhealthy =
      application && subject.binding
        ? unhealthyClusters(subject.binding, placed, { members, reports: this.reports, now })
        : [];
    const causes = [
      ...shared,
      ...applicationCauses(unhealthy, application?.decisionConditions.tolerationSeconds ?? 0, this.health),
    ];
    const divided = request.replicas !== undefined && strategyOf(request.placement) !== 'Duplicated';
    const earlier = this.#standing(subject, request);
    const due = causes.filter(({ dueAt }) => dueAt === undefined);
    // Nothing is placed where it would be evicted. But a copy waits for a silent cluster, if no other would stand in.
    const shunned = named(due.filter(({ reason }) => divided || reason !== 'ClusterUnreachable')).minus(placed);
    const silent = named(due).minus(placed).minus(shunned);
    const without = (leaving: ClusterSet): ScheduleResult => {
      const search = leaving.size > 0 ? fromAnyTerm(run) : run;
      const result = this.#without(ClusterSet.union([shunned, leaving]), earlier, request, search);
      if (assignedBy(result).intersect(silent).size === 0) return result;
      const other = this.#without(ClusterSet.union([shunned, leaving, silent]), earlier, request, search);
      const standIns = this.#reporting(assignedBy(other).minus(assignedBy(result)));
      return other.schedule.reason === 'Success' && standIns.size > 0 ? other : result;
    };

    const here = causes.filter(({ cluster }) => placed.has(cluster));
    const waits = here.flatMap(({ cluster, wait }): Wait[] =>
      wait ? [{ clusters: ClusterSet.of([cluster]), gate: 'Eviction', ...wait }] : [],
    );
    const attempt = this.#attempt(
      subject,
      here.filter(({ dueAt }) => dueAt === undefined),
      { placed, divided, without },
    );
    const scheduling = attempt.scheduling ?? without(ClusterSet.EMPTY);
    const assigned = assignedBy(scheduling);
    const evictions = mergeGroups(
      [...earlier, ...attempt.evictions].map((each) => ({ ...each, clusters: each.clusters.minus(assigned) })),
    );
    const still = restrictGroups(unhealthy, assigned);
    const wakeAt = Math.min(...here.map(({ dueAt = Infinity }) => dueAt));
    return {
      scheduling,
      evictions: evictions.length > 0 ? evictions : undefined,
      unhealthy: still.length > 0 ? still : undefined,
      waits: restrictGroups([...waits, ...attempt.waits], ClusterSet.union([assigned, subject.alsoOn])),
      wakeAt: wakeAt === Infinity ? undefined : wakeAt,
    };
  }

  #reporting(clusters: ClusterSet): ClusterSet {
    return clusters.intersect(this.fleet.withLiveness('Reporting'));
  }

  #causesOf(spec: PropagationSpec): EvictionCause[] {
    if (this.health.troubled.size === 0) return [];
    return ensure(this.#causes, digestCached(spec), () =>
      causesFor(spec, policyClusters(spec.placement, this.fleet), this.health),
    );
  }

  /** An edit of the policy ends an eviction. So does one of the workload, if the workload was at fault. */
  #basis({ claim, templateDigest }: Subject, reason: Eviction['reason']): string {
    return reason === 'ApplicationFailure'
      ? digest([digestCached(claim.spec), templateDigest])
      : digestCached(claim.spec);
  }

  /** The earlier evictions that still matter: those that keep a cluster out, and those whose old copy is not gone. */
  #standing(subject: Subject, { fresh, placement, replicas }: ScheduleRequest): Eviction[] {
    const { members } = this.health;
    // A division by capacity moves nothing back of its own accord, so it needs no reminder.
    const returns = replicas === undefined || ['Static', 'Duplicated'].includes(strategyOf(placement));
    return subject.evictions.flatMap((eviction) => {
      const { reason, purgeMode, basis, state } = eviction;
      const purged =
        eviction.purged ||
        (subject.binding !== undefined &&
          isPurged(eviction, subject.binding, (name) => members.has(name), this.reports));
      const ended = (fresh && eviction.sequence !== this.sequence) || basis !== this.#basis(subject, reason);
      const bars = !ended && (reason === 'ApplicationFailure' || (reason === 'ClusterUnreachable' && returns));
      // The successor keeps its state, even if the cluster that it came from is forgotten.
      if (state && !ended) return [{ ...eviction, purged: purged || undefined }];
      // A copy that is kept for a post-mortem does not hold up a cluster that leaves.
      const clusters = eviction.clusters.filter((name) => (purgeMode === 'Never' ? this.fleet.all : members).has(name));
      if (bars) return [{ ...eviction, clusters, purged: purged || undefined }];
      // An end may come early, but never while a copy that must not run twice may still be running.
      if (purged || (ended && purgeMode !== 'Directly')) return [];
      return [{ ...eviction, clusters, basis: ended ? '' : basis }];
    });
  }

  /** A cluster that was failed away from is used again, rather than none, if it was not the workload that failed there. */
  #without(
    clusters: ClusterSet,
    earlier: readonly Eviction[],
    request: ScheduleRequest,
    run: Scheduler,
  ): ScheduleResult {
    const barredFor = (reason: Eviction['reason']): ClusterSet =>
      clustersOf(earlier.filter((each) => each.reason === reason && each.basis !== ''));
    const attempt = (...sets: ClusterSet[]): ScheduleResult => {
      const passing = this.fleet.all.minus(ClusterSet.union([clusters, barredFor('ApplicationFailure'), ...sets]));
      const filter: Filter = {
        reason: 'ClusterEviction',
        message: 'is one that the resource is evicted from',
        passing,
      };
      return run({ ...request, filters: [filter, ...request.filters] });
    };
    const failed = barredFor('ClusterUnreachable');
    const result = attempt(failed);
    const recovered = this.#reporting(failed);
    return result.schedule.reason === 'Success' || recovered.size === 0 ? result : attempt(failed.minus(recovered));
  }

  #attempt(
    subject: Subject,
    due: readonly EvictionCause[],
    {
      placed,
      divided,
      without,
    }: { placed: ClusterSet; divided: boolean; without: (leaving: ClusterSet) => ScheduleResult },
  ): { scheduling?: ScheduleResult; evictions: Eviction[]; waits: Wait[] } {
    if (due.length === 0) return { evictions: [], waits: [] };
    const stay = (
      causes: readonly EvictionCause[],
      reason: string,
      message: string,
    ): { evictions: []; waits: Wait[] } => ({
      evictions: [],
      waits: [{ clusters: named(causes), gate: 'Eviction', reason, message }],
    });
    let leaving = due;
    let scheduling = without(named(leaving));
    const gained = (): ClusterSet => this.#reporting(assignedBy(scheduling).minus(placed));
    if (!divided && !hasStandIn(gained(), named(due), without)) {
      // No cluster would take the copy's place, so removing it helps nobody. Only a taint that the user wrote insists.
      // What has failed in the only place left to it goes on, to say so.
      // A drained cluster keeps its copy, so it counts as a place that is left.
      const failed = due.filter(({ reason }) => reason !== 'Draining');
      if (failed.length < due.length) scheduling = without(named(failed));
      const goesOn = scheduling.schedule.reason !== 'Success' || hasStandIn(gained(), named(failed), without);
      leaving = failed.filter(({ reason }) => goesOn || reason === 'TaintUntolerated');
      if (leaving.length === 0) return { evictions: [], waits: [] };
      scheduling = without(named(leaving));
    }
    const assigned = assignedBy(scheduling);
    // A fleet too small for the brake still does not flee from one silent cluster to others that are about to be.
    const fleeing = leaving.every(({ reason }) => reason === 'ClusterUnreachable');
    const havens = this.#reporting(assigned).filter((name) => !fleeing || !this.health.pulses.get(name)?.late);
    if (scheduling.schedule.reason !== 'Success' || havens.size === 0) {
      return stay(
        leaving,
        'NoDestination',
        `It should leave this cluster, but has nowhere to go: ${scheduling.schedule.message ?? 'no other cluster is reporting steadily'}`,
      );
    }

    const evictions: Eviction[] = [];
    for (const [reason, causes] of groupBy(leaving, (cause) => cause.reason)) {
      const { purgeMode, statePreservation } = this.#purgeOf(subject.claim.spec, reason);
      const status = this.reports.get(causes[0]?.cluster ?? '')?.works.get(subject.key)?.status;
      const state = statePreservation && preservedState(statePreservation.rules, status);
      if (state && 'missing' in state)
        return stay(
          causes,
          'NoState',
          `It should leave this cluster, but its status there has no label value at ${state.missing}`,
        );
      // As in Karmada: the state is only right for a single successor that starts after the old copy has stopped.
      const [heir] = purgeMode === 'Directly' && assigned.size === 1 ? gained().names : [];
      const carried = state && heir !== undefined ? { cluster: heir, labels: state.labels } : undefined;
      evictions.push({
        clusters: named(causes),
        reason,
        purgeMode,
        sequence: this.sequence,
        basis: this.#basis(subject, reason),
        state: carried,
      });
    }
    // A Job's share that is already on its way out is no new eviction.
    const news = named(leaving).minus(clustersOf(subject.evictions));
    if (news.size === 0) return { scheduling, evictions: [], waits: [] };
    if (!this.rate.take())
      return stay(leaving, 'RateLimited', 'It is to leave this cluster, and waits its turn among the evictions');
    return { scheduling, evictions, waits: [] };
  }

  #purgeOf({ failover }: PropagationSpec, reason: Eviction['reason']): PurgePolicy {
    return (reason === 'ApplicationFailure' ? failover?.application : failover?.cluster) ?? { purgeMode: 'Gracefully' };
  }
}
