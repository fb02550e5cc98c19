import type { ResourceKey, ResourceRef } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Claim } from '../../api/ledger/ledger.js';
import type { Eviction } from '../../api/source/failover.js';
import type { ScheduleRequest, ScheduleResult } from '../../scheduler/schedule.js';
import type { DeclaredWait } from '../model/waits.js';

export type Scheduler = (request: ScheduleRequest) => ScheduleResult;

/** The resource that is being scheduled, as far as eviction needs to know it. */
export interface EvictionSubject {
  readonly key: ResourceKey;
  readonly resource: ResourceRef;
  readonly claim: Claim;
  readonly templateDigest: string | undefined;
  /** The resource's binding in the last ledger. */
  readonly binding: Binding | undefined;
  /** The resource's evictions after the last round of placement. */
  readonly evictions: readonly Eviction[];
  /** Clusters that run the resource without being assigned it. */
  readonly alsoOn: ClusterSet;
  /** The fleet limits the rate of evictions. This many have asked to go ahead so far in this pass. */
  readonly earlierRequests: number;
}

export interface EvictionOutcome extends Pick<Binding, 'evictions' | 'unhealthy'> {
  readonly scheduling: ScheduleResult;
  readonly waits: readonly DeclaredWait[];
  readonly wakeAt?: number;
  /** The resource asked the fleet's eviction rate limit for a new eviction, whether or not the limit allowed it. */
  readonly hasRequested?: boolean;
}

/**
 * Schedules a resource without the clusters that it has to leave. Eviction cannot be a step before scheduling, because
 * a resource leaves a cluster only if it fits elsewhere. So an evictor may call `schedule` several times.
 */
export type Evictor = (subject: EvictionSubject, request: ScheduleRequest, schedule: Scheduler) => EvictionOutcome;
