import { ClusterSet, clustersOf, mergeGroups, restrictGroups } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import { affinitiesOf } from '../../../api/source/affinity.js';
import type { Placement, PropagationSpec } from '../../../api/source/policy.js';
import { ensure } from '../../../base/collections.js';
import { digestCached } from '../../../base/json.js';
import type { FleetView } from '../../../scheduler/fleet-view.js';
import type { ScheduleRequest } from '../../../scheduler/schedule.js';
import type { AdjustedClock } from '../../model/clock.js';
import type { PassContext } from '../../model/context.js';
import type { EvictionOutcome, EvictionSubject, Evictor, Scheduler } from '../../place/evictor.js';
import { applicationCauses, unhealthyClusters } from './application.js';
import { type EvictionCause, clusterCauses, fleetHealth, isDue } from './causes.js';
import { evictionsInForce } from './earlier-evictions.js';
import { tryToEvict } from './new-evictions.js';
import { assignedBy, trialFor } from './trial.js';
import { evictionWait } from './waits.js';

/**
 * Evicts by trial: a resource is scheduled without the clusters that it should leave, and leaves only if that works.
 */
export function failoverEvictor(context: PassContext, clock: AdjustedClock): Evictor {
  const health = fleetHealth(context, clock);
  const causesByPolicy = new Map<string, EvictionCause[]>();
  const causesOf = (spec: PropagationSpec): EvictionCause[] =>
    ensure(causesByPolicy, digestCached(spec), () =>
      clusterCauses(spec, policyClusters(spec.placement, context.fleet), health),
    );

  return (subject, request, scheduler) => {
    const { spec } = subject.claim;
    // A Job (a binding with a `run`) is not moved for being unhealthy. Its `backoffLimit` deals with failing pods.
    const application = subject.binding?.run === undefined ? spec.failover?.application : undefined;
    const ofClusters = health.troubled.size === 0 ? [] : causesOf(spec);
    if (ofClusters.length === 0 && !application && subject.evictions.length === 0)
      return { scheduling: scheduler(request), waits: [] };

    const placed = ClusterSet.union([clustersOf(request.previous?.assignments ?? []), subject.alsoOn]);
    const unhealthy = application && subject.binding ? unhealthyClusters(subject.binding, placed, context) : [];
    const ofWorkload = applicationCauses(unhealthy, application?.decisionConditions.tolerationSeconds ?? 0, health);
    const causes = [...ofClusters, ...ofWorkload];
    return scheduleWithEvictions({ subject, request, scheduler, placed, causes, unhealthy }, context);
  };
}

function policyClusters(placement: Placement, fleet: FleetView): ClusterSet {
  return ClusterSet.union(
    /* mutant: policy-affinities */ affinitiesOf(placement).map((affinity) => fleet.matching(affinity)),
  );
}

interface TroubledResource {
  readonly subject: EvictionSubject;
  readonly request: ScheduleRequest;
  readonly scheduler: Scheduler;
  /** The clusters that the resource is in now. */
  readonly placed: ClusterSet;
  readonly causes: readonly EvictionCause[];
  readonly unhealthy: NonNullable<Binding['unhealthy']>;
}

function scheduleWithEvictions(resource: TroubledResource, context: PassContext): EvictionOutcome {
  const { subject, request, scheduler, placed, causes } = resource;
  const earlier = evictionsInForce(subject, request, context);
  const trial = trialFor({ request, scheduler, placed, due: causes.filter(isDue), earlier }, context);
  const here = causes.filter(({ cluster }) => placed.has(cluster));
  const attempt = tryToEvict(subject, here.filter(isDue), trial, context);

  const scheduling = attempt.scheduling ?? trial.without(ClusterSet.EMPTY);
  const assigned = assignedBy(scheduling);
  const evictions = mergeGroups(
    [...earlier, ...(attempt.evictions ?? [])].map((each) => ({ ...each, clusters: each.clusters.minus(assigned) })),
  );
  const unhealthy = restrictGroups(resource.unhealthy, assigned);
  const tolerated = here.flatMap(({ cluster, wait }) =>
    wait ? [evictionWait(subject.resource, wait.reason, ClusterSet.of([cluster]), wait.text)] : [],
  );
  const waits = attempt.wait ? [...tolerated, attempt.wait] : tolerated;
  const wakeAt = Math.min(...here.map(({ dueAt = Infinity }) => dueAt));
  return {
    scheduling,
    evictions: evictions.length > 0 ? evictions : undefined,
    unhealthy: unhealthy.length > 0 ? unhealthy : undefined,
    waits: restrictGroups(waits, ClusterSet.union([assigned, subject.alsoOn])),
    wakeAt: wakeAt === Infinity ? undefined : wakeAt,
    hasRequested: attempt.hasRequested,
  };
}
