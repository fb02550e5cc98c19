import { keyOf } from '../../../api/kubernetes/identity.js';
import { type ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Binding } from '../../../api/ledger/ledger.js';
import type { Eviction } from '../../../api/source/failover.js';
import { digest, digestCached } from '../../../base/json.js';
import { strategyOf } from '../../../scheduler/divide.js';
import type { ScheduleRequest } from '../../../scheduler/schedule.js';
import type { PassContext } from '../../model/context.js';
import type { EvictionSubject } from '../../place/evictor.js';

/**
 * Replaces the digest in an eviction's `basis` once an edit or a rebalance has ended the eviction. The record then no
 * longer bars its clusters, and is kept only until the evicted copy is confirmed to be gone.
 */
const ENDED = '';

/**
 * A digest of what the user can edit to end an eviction: the policy and, if the workload was at fault, the workload.
 */
export function evictionBasis({ claim, templateDigest }: EvictionSubject, reason: Eviction['reason']): string {
  const policy = digestCached(claim.spec);
  return reason === 'ApplicationFailure' ? digest([policy, templateDigest]) : policy;
}

/** The clusters that evictions with this reason still keep the resource out of. */
export function barredClusters(evictions: readonly Eviction[], reason: Eviction['reason']): ClusterSet {
  return clustersOf(evictions.filter((each) => each.reason === reason && each.basis !== ENDED));
}

/**
 * The evictions from earlier decisions that must stay in the ledger: they still keep the resource out of a cluster, or
 * the copy on the old cluster is not gone yet.
 */
export function evictionsInForce(subject: EvictionSubject, request: ScheduleRequest, context: PassContext): Eviction[] {
  const { members, fleet, sequence } = context;
  return subject.evictions.flatMap((eviction) => {
    const { reason, purgeMode, basis, state } = eviction;
    const purged = eviction.purged || isPurged(eviction, subject.binding, context) || undefined;
    const isRebalanced = request.fresh && eviction.sequence !== sequence;
    const hasEnded = isRebalanced || basis !== evictionBasis(subject, reason);
    // `state` holds the labels that `statePreservation` carried over to the replacement copy. Keep the record, so that
    // the copy keeps those labels even after the old cluster has been removed from the fleet.
    if (state && !hasEnded) return [{ ...eviction, purged }];
    // A copy that `purgeMode: Never` keeps for inspection must not delay the removal of a cluster that has left.
    const clusters = eviction.clusters.filter((name) => (purgeMode === 'Never' ? fleet.all : members).has(name));
    if (!hasEnded && barsReturn(reason, request)) return [{ ...eviction, clusters, purged }];
    // With `purgeMode: Directly`, the new copy must wait until the old one is gone. So even an ended eviction stays on
    // record while its old copy may still be running.
    if (purged || (hasEnded && purgeMode !== 'Directly')) return [];
    return [{ ...eviction, clusters, basis: hasEnded ? ENDED : basis }];
  });
}

/** Whether an eviction has to keep the resource from moving back as soon as its old cluster looks usable again. */
function barsReturn(reason: Eviction['reason'], { replicas, placement }: ScheduleRequest): boolean {
  if (reason === 'ApplicationFailure') return true;
  // Division by free capacity never moves replicas back by itself. The other strategies would.
  const wouldReturn = replicas === undefined || ['Static', 'Duplicated'].includes(strategyOf(placement));
  return reason === 'ClusterUnreachable' && wouldReturn;
}

/**
 * Whether the evicted copies are gone: the agent of each evicted cluster has accepted the decision that evicted the
 * resource, and no longer reports the object. A cluster that has left the fleet is not waited for.
 */
function isPurged(eviction: Eviction, binding: Binding | undefined, { members, reports }: PassContext): boolean {
  if (!binding) return false;
  const key = keyOf(binding.resource);
  const released = clustersOf(binding.released);
  return eviction.clusters.names.every((cluster) => {
    if (!members.has(cluster)) return true;
    const report = reports.get(cluster);
    if (released.has(cluster) || !report?.accepted || report.accepted.sequence < eviction.sequence) return false;
    return !report.works.get(key) && !report.deletions.some((deletion) => deletion.key === key);
  });
}
