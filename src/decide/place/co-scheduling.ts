import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Schedule } from '../../api/ledger/ledger.js';
import type { Placement } from '../../api/source/policy.js';
import type { FleetView } from '../../scheduler/fleet-view.js';
import type { ScheduleRequest } from '../../scheduler/schedule.js';
import { cachedPerObject } from '../model/derived.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { ClaimedTemplate } from './claims.js';
import type { SchedulingRound } from './round.js';

/** Templates that must go to the same clusters. The leader is scheduled normally, and the others follow its choice. */
export interface CoScheduledGroup {
  readonly leader: ClaimedTemplate;
  /** All templates of the group, including the leader. */
  readonly members: readonly ClaimedTemplate[];
  /**
   * Why a follower may not use a cluster that the leader did not choose. It is printed after the cluster's name, so it
   * starts with a verb.
   */
  readonly rejection: string;
}

interface RoundSoFar extends Pick<SchedulingRound, 'previous'> {
  /** The placements of this round. The group's leader is among them before any follower is scheduled. */
  readonly scheduled: ReadonlyMap<ResourceKey, ResourcePlacement>;
  readonly fleet: FleetView;
}

/** The request to the scheduler for one member of a group. */
export function requestInGroup(
  key: ResourceKey,
  request: ScheduleRequest,
  { leader, members, rejection }: CoScheduledGroup,
  { previous, scheduled, fleet }: RoundSoFar,
): ScheduleRequest {
  if (leader.template.key === key) {
    const schedules = members.flatMap(({ template }) => previous.get(template.key)?.schedule ?? []);
    return leaderRequest(request, schedules, fleet.all);
  }
  const passing = clustersOf(scheduled.get(leader.template.key)?.schedule?.assignments ?? []);
  return {
    ...request,
    placement: withoutConstraints(request.placement),
    filters: [{ reason: 'SpreadConstraint', message: rejection, passing }, ...request.filters],
  };
}

/** A leader that is new to its group starts from the clusters that the group is on, so that the group does not move. */
function leaderRequest(request: ScheduleRequest, schedules: readonly Schedule[], all: ClusterSet): ScheduleRequest {
  if (request.previous?.assignments.length) return request;
  const placed = schedules.filter(({ assignments }) => restrictGroups(assignments, all).length > 0);
  if (!placed[0]) return request;
  const clusters = clustersOf(placed.flatMap(({ assignments }) => assignments)).intersect(all);
  const assignments = [{ clusters, replicas: request.replicas === undefined ? undefined : 0 }];
  return { ...request, previous: { reason: 'Success', assignments, affinityName: placed[0].affinityName } };
}

/** The leader has already met the affinities and spread constraints for the whole group. */
const withoutConstraints = cachedPerObject(
  ({ spreadConstraints, clusterAffinity, clusterAffinities, ...rest }: Placement): Placement => rest,
);
