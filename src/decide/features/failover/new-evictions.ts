import { keyOf } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Eviction, PurgePolicy } from '../../../api/source/failover.js';
import type { PropagationSpec } from '../../../api/source/policy.js';
import { groupBy } from '../../../base/collections.js';
import type { ScheduleResult } from '../../../scheduler/schedule.js';
import type { PassContext } from '../../model/context.js';
import type { DeclaredWait } from '../../model/waits.js';
import type { EvictionSubject } from '../../place/evictor.js';
import { preservedState } from './application.js';
import { type EvictionCause, clustersOfCauses } from './causes.js';
import { evictionBasis } from './earlier-evictions.js';
import { isEvictionAllowed } from './rate.js';
import { type Trial, assignedBy, hasSucceeded } from './trial.js';
import { type EvictionWaitReason, evictionWait } from './waits.js';

/** The result of trying to evict a resource. Without `scheduling`, the resource stays where it is. */
export interface EvictionAttempt {
  readonly scheduling?: ScheduleResult;
  readonly evictions?: readonly Eviction[];
  readonly wait?: DeclaredWait;
  /** The eviction asked for a token under `evictionsPerMinute`, whether or not it got one. */
  readonly hasRequested?: boolean;
}

/** Evicts a resource from the clusters in `due`, if it has somewhere to go and the rate limit allows it. */
export function tryToEvict(
  subject: EvictionSubject,
  due: readonly EvictionCause[],
  trial: Trial,
  context: PassContext,
): EvictionAttempt {
  if (due.length === 0) return {};
  const { leaving, scheduling } = worthLeaving(due, trial, context);
  if (leaving.length === 0) return {};
  const stay = (causes: readonly EvictionCause[], reason: EvictionWaitReason, text: string): EvictionAttempt => ({
    wait: evictionWait(subject.resource, reason, clustersOfCauses(causes), text),
  });
  if (!hasSucceeded(scheduling) || destinationsOf(scheduling, leaving, context).size === 0) {
    const why = scheduling.schedule.message ?? 'no other cluster is reporting steadily';
    return stay(leaving, 'NoDestination', `should leave this cluster, but has nowhere to go: ${why}`);
  }

  // As in Karmada, state is carried over only to a single new copy.
  const [successor] = assignedBy(scheduling).size === 1 ? gainedBy(scheduling, trial, context).names : [];
  const evictions: Eviction[] = [];
  for (const causes of groupBy(leaving, ({ reason }) => reason).values()) {
    const eviction = newEviction(subject, causes, successor, context);
    if ('missing' in eviction)
      return stay(
        causes,
        'NoState',
        `should leave this cluster, but its status there has no valid label value at ${eviction.missing} to carry to the next cluster. Check the jsonPath in its policy's statePreservation`,
      );
    evictions.push(eviction);
  }
  // A Job stays on an evicted cluster until its running pods finish, so the same cause comes up in later decisions. If
  // the eviction is already recorded, do not record it again or charge it to the rate limit.
  if (clustersOfCauses(leaving).minus(clustersOf(subject.evictions)).size === 0) return { scheduling };
  const doubted = leaving.filter((cause) => restsOnUnconfirmedConditions(cause, context));
  if (doubted.length > 0)
    return stay(doubted, 'Tolerated', 'is evicted once the agent has confirmed the conditions that taint this cluster');
  if (isEvictionAllowed(subject.earlierRequests, context)) return { scheduling, evictions, hasRequested: true };
  const waiting = stay(
    leaving,
    'RateLimited',
    "is to leave this cluster, and waits its turn under the Fleet's evictionsPerMinute",
  );
  return { ...waiting, hasRequested: true };
}

/** A ClusterTaintPolicy adds its taints by the conditions in a cluster's report. */
function restsOnUnconfirmedConditions({ cluster, reason }: EvictionCause, context: PassContext): boolean {
  if (reason !== 'TaintUntolerated' || !context.unconfirmed.has(cluster)) return false;
  const { taints = [] } = context.members.get(cluster) ?? {};
  return taints.every(({ effect, policy }) => effect !== 'NoExecute' || policy !== undefined);
}

/** The clusters that the schedule assigns, that do not have the resource yet, and whose agents are reporting. */
function gainedBy(scheduling: ScheduleResult, { placed }: Trial, { reporting }: PassContext): ClusterSet {
  return assignedBy(scheduling).minus(placed).intersect(reporting);
}

/**
 * Chooses which of the due evictions to carry out, and returns the schedule without their clusters. Divided replicas
 * can always move to the remaining clusters. But removing a full copy of a duplicated resource helps nobody unless
 * another cluster takes its place, so such a copy stays, unless a NoExecute taint demands that it leaves.
 */
function worthLeaving(
  due: readonly EvictionCause[],
  trial: Trial,
  context: PassContext,
): { leaving: readonly EvictionCause[]; scheduling: ScheduleResult } {
  const isReplaced = (causes: readonly EvictionCause[], scheduling: ScheduleResult): boolean =>
    hasReplacement(gainedBy(scheduling, trial, context), clustersOfCauses(causes), trial);
  const withoutAll = trial.without(clustersOfCauses(due));
  if (trial.isDivided || isReplaced(due, withoutAll)) return { leaving: due, scheduling: withoutAll };

  // No new cluster would replace the copies, so those on draining clusters stay. Try again with only the other causes
  // (silence, taints and ill health), and with the draining clusters still available to the scheduler.
  const failed = due.filter(({ reason }) => reason !== 'Draining');
  const withoutFailed = failed.length < due.length ? trial.without(clustersOfCauses(failed)) : withoutAll;
  // If no other cluster fits, the causes are kept, so that the status shows NoDestination.
  const keepsCauses = !hasSucceeded(withoutFailed) || isReplaced(failed, withoutFailed);
  const leaving = failed.filter(({ reason }) => keepsCauses || reason === 'TaintUntolerated');
  return { leaving, scheduling: leaving.length === 0 ? withoutFailed : trial.without(clustersOfCauses(leaving)) };
}

/**
 * Whether one of the `gained` clusters takes the place of a cluster that is `leaving`. A cluster that would get a copy
 * even without the eviction, for example because it has just joined, is not a replacement.
 */
function hasReplacement(gained: ClusterSet, leaving: ClusterSet, { without }: Trial): boolean {
  if (gained.size === 0) return false;
  const anyway = assignedBy(without(ClusterSet.EMPTY));
  return anyway.intersect(leaving).size === 0 || /* mutant: gains-a-cluster */ gained.minus(anyway).size > 0;
}

/**
 * The assigned clusters that are fit to take over the resource. A resource never fails over from a silent cluster to
 * one whose own heartbeat is late, because both may be cut off by the same network fault. This protects fleets that are
 * too small for `isLargeOutage`, which needs three quiet clusters.
 */
function destinationsOf(
  scheduling: ScheduleResult,
  leaving: readonly EvictionCause[],
  context: PassContext,
): ClusterSet {
  const reporting = assignedBy(scheduling).intersect(context.reporting);
  if (leaving.some(({ reason }) => reason !== 'ClusterUnreachable')) return reporting;
  return reporting.filter((name) => !context.heartbeatStates.get(name)?.late);
}

/**
 * Builds one eviction record from `causes`, which all have the same reason. If `statePreservation` needs a value that
 * the workload's status lacks, returns that value's JSONPath as `missing` instead.
 */
function newEviction(
  subject: EvictionSubject,
  causes: readonly EvictionCause[],
  successor: string | undefined,
  { reports, sequence }: PassContext,
): Eviction | { missing: string } {
  const { cluster, reason } = causes[0] as EvictionCause;
  const { purgeMode, statePreservation } = purgePolicyOf(subject.claim.spec, reason);
  const status = reports.get(cluster)?.works.get(keyOf(subject.resource))?.status;
  const preserved = statePreservation && preservedState(statePreservation.rules, status);
  if (preserved && 'missing' in preserved) return preserved;
  // The state is right only if the new copy starts after the old one has stopped, which only `Directly` ensures.
  const isCarried = preserved && successor !== undefined && purgeMode === 'Directly';
  const state = isCarried ? { cluster: successor, labels: preserved.labels } : undefined;
  return {
    clusters: clustersOfCauses(causes),
    reason,
    purgeMode,
    sequence,
    basis: evictionBasis(subject, reason),
    state,
  };
}

function purgePolicyOf({ failover }: PropagationSpec, reason: Eviction['reason']): PurgePolicy {
  return (reason === 'ApplicationFailure' ? failover?.application : failover?.cluster) ?? { purgeMode: 'Gracefully' };
}
