import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Claim, ReleasedGroup } from '../../api/ledger/ledger.js';
import { awaitsDependency } from '../../api/protocol/health-state.js';
import type { WorkReport } from '../../api/protocol/report.js';
import type { FleetSettings } from '../../api/source/source.js';
import { earliest, groupBy } from '../../base/collections.js';
import { canonicalJson } from '../../base/json.js';
import { timestampOf } from '../../base/time.js';
import type { PassContext } from '../model/context.js';
import { awaitingEviction, evictedFrom } from '../model/evictions.js';
import { type GateResult, defineGate } from '../model/gate.js';
import type { PendingChanges } from '../model/pending-changes.js';
import { type WorkChange, pairGroups } from '../model/work-changes.js';
import { rescaleGroup } from '../render/rescale.js';
import { deletionApprovalGate } from './deletion-approval.js';

export const makeBeforeBreakGate = defineGate({
  name: 'MakeBeforeBreak',
  summary: 'Keeps replicas in their old cluster until their replacements are healthy, or a grace period has passed.',
  reasons: {
    AwaitingReplacement: 'A scale-down or deletion waits for the resource to become healthy on the gaining clusters.',
    Companion: 'An object without replicas, such as a Service, stays for as long as the workloads of its policy do.',
  },
  // Run after the deletion budget (the limit on deletions per cluster in one decision), so that it sees all deletions
  // of a mass move together. Otherwise they would slip under the limit one by one, as each replacement became healthy.
  after: [deletionApprovalGate],
  check(resources, context): GateResult {
    const movable = resources.filter(({ binding, rules }) => rules.moves === 'MakeBeforeBreak' && !binding.removed);
    const wakeAt = earliest(movable.map((pending) => holdUntilReplaced(pending, context)));
    holdCompanions(movable);
    return { wakeAt };
  },
  // Keep `move`, which holds the start of the grace period, in the binding for as long as any gate holds the
  // scale-down. Otherwise the grace period would keep restarting.
  stateToKeep(pending) {
    const { move } = pending;
    return move && pairGroups(pending.released, pending.wanted).some(loses) ? { move } : undefined;
  },
});

const DEFAULT_GRACE_MS = 600_000;

/** A kind without replicas counts as one replica. */
const replicasOf = (group: ReleasedGroup | undefined): number => (group ? (group.replicas ?? 1) : 0);
const gains = ({ from, to }: WorkChange): boolean => replicasOf(to) > replicasOf(from);
const loses = ({ from, to }: WorkChange): boolean => replicasOf(to) < replicasOf(from);

/** Holds the scale-downs of one resource. Returns the end of the grace period, if that period is running. */
function holdUntilReplaced(pending: PendingChanges, context: PassContext): number | undefined {
  if (pending.before.length === 0 || (pending.changes.length === 0 && pending.waits.length === 0)) return undefined;
  const replacement = unhealthyReplacement(pending, context);
  if (!replacement) return undefined;
  const { awaited, gaining } = replacement;
  const since = graceStart(pending, replacement, context);
  const until = since === undefined ? undefined : since + gracePeriodMs(pending.binding.claim, context.source.fleet);
  pending.move = { gaining, since };
  if (until !== undefined && context.now >= until) return undefined;

  const orElse = until === undefined ? '' : `, or until ${timestampOf(until)}`;
  const message = `Scale-down is waiting for ${pending.subject} to become healthy on ${awaited.toString()}${orElse}`;
  const losing = pending.changes.filter(loses);
  // Two kinds of cluster scale down at once: one evicted with `purgeMode: Directly`, and one that is itself the only
  // cluster being waited for, because having fewer replicas may be just what makes it healthy.
  const exempt = [evictedFrom(pending.binding, 'Directly'), awaited.size === 1 ? awaited : ClusterSet.EMPTY];
  const clusters = clustersOf(losing).minus(ClusterSet.union(exempt));
  for (const change of losing) {
    // Only the replica count waits. Other edits, such as a new image, still arrive, since a later gate or a staged
    // release may be waiting for this cluster to run them.
    const instead = change.from && change.to && rescaleGroup(change.to, change.from.replicas, context.interpreter);
    pending.hold(change, makeBeforeBreakGate.wait('AwaitingReplacement', clusters, message), instead);
  }
  return until;
}

/** The clusters that replicas are moving to. */
interface Replacement {
  /**
   * The clusters that gain replicas in this move. A cluster that gained some earlier in the move stays listed while it
   * has the Work, even if the schedule has since dropped it.
   */
  readonly gaining: ClusterSet;
  /** The gaining clusters whose additional replicas have not been released yet. */
  readonly arriving: ClusterSet;
  /** The gaining clusters on which the resource has yet to become healthy. */
  readonly awaited: ClusterSet;
}

/** Returns undefined if no cluster loses replicas, or if the replacements are already healthy. */
function unhealthyReplacement(pending: PendingChanges, context: PassContext): Replacement | undefined {
  const { before, wanted, previous } = pending;
  // Compare with `wanted`, and not with `changes`: a gain that an earlier gate holds must still be waited for.
  const pairs = pairGroups(before, wanted);
  if (!pairs.some(loses)) return undefined;
  const arriving = clustersOf(pairs.filter(gains));
  // An agent that has spent its push budget reports failures late, so its copy may be broken already.
  const doubtful = clustersOf(wanted).filter((name) => context.reports.get(name)?.pushBudget?.isSpent === true);
  const healthy = clustersReporting(pending, context, ({ applied, health }) => applied && health === 'Healthy').minus(
    doubtful,
  );
  // With no scale-down left to hold, a doubt would only change the ledger at each restart of the hub.
  const unconfirmed = pending.changes.some(loses) ? context.unconfirmed : ClusterSet.EMPTY;
  const confirmed = healthy.minus(unconfirmed);
  const maybeHealthy = ClusterSet.union([healthy, unconfirmed.intersect(clustersOf(before))]);
  const everGained = ClusterSet.union([arriving, previous?.move?.gaining ?? ClusterSet.EMPTY]);
  const stillWanted = everGained.intersect(clustersOf(wanted));
  const destinations =
    stillWanted.size > 0
      ? stillWanted
      : successorsOfLastHealthy(clustersOf(wanted), { confirmed, maybeHealthy }, context.reporting);
  const awaited = destinations.minus(confirmed.minus(arriving));
  if (awaited.size === 0) return undefined;
  return { gaining: ClusterSet.union([destinations, everGained.intersect(clustersOf(before))]), arriving, awaited };
}

/**
 * When the grace period started, or undefined if it is not running. It runs only while the new replicas can come up:
 * their Works are released, and the agents of their clusters are reporting and have seen those Works.
 */
function graceStart(
  pending: PendingChanges,
  { arriving, awaited }: Replacement,
  context: PassContext,
): number | undefined {
  const withheld = clustersOf(pairGroups(pending.released, pending.wanted).filter(gains));
  if (arriving.size + withheld.size > 0 || awaited.minus(context.reporting).size > 0) return undefined;
  const isSeen = awaited.minus(clustersReporting(pending, context, hasBegun)).size === 0;
  return pending.previous?.move?.since ?? (isSeen ? context.now : undefined);
}

/** Replicas that wait for a dependency cannot come up, however long the old ones are kept. */
const hasBegun = (report: WorkReport): boolean => !awaitsDependency(report);

/** The reporting clusters whose report is about their current Work and passes `test`. */
function clustersReporting(
  { key, before }: PendingChanges,
  { reports, reporting }: PassContext,
  test: (report: WorkReport) => boolean,
): ClusterSet {
  return ClusterSet.union(
    before.map(({ clusters, work }) =>
      clusters.intersect(reporting).filter((cluster) => {
        const report = reports.get(cluster)?.works.get(key);
        return report?.work === work.id && test(report);
      }),
    ),
  );
}

/**
 * A move may come as two commits: one adds a cluster, and the next drops another. The second commit has no gaining
 * cluster, but if it removes the last healthy copy, that copy must still wait for the clusters that stay.
 */
function successorsOfLastHealthy(
  staying: ClusterSet,
  { confirmed, maybeHealthy }: Record<'confirmed' | 'maybeHealthy', ClusterSet>,
  reporting: ClusterSet,
): ClusterSet {
  if (maybeHealthy.size === 0 || confirmed.intersect(staying).size > 0) return ClusterSet.EMPTY;
  const reachable = staying.intersect(reporting);
  return reachable.size > 0 ? reachable : staying;
}

function gracePeriodMs(claim: Claim | undefined, { moveGraceMs = DEFAULT_GRACE_MS }: FleetSettings): number {
  const seconds = claim?.spec.failover?.application?.gracePeriodSeconds;
  return seconds === undefined ? moveGraceMs : seconds * 1000;
}

const isWorkload = ({ binding }: PendingChanges): boolean => binding.schedule?.replicas !== undefined;
const policyOf = ({ binding }: PendingChanges): string => canonicalJson(binding.claim?.policy ?? null);

/**
 * Keeps objects without replicas in a cluster until the workloads of the same policy have left it. A Service is healthy
 * in the new cluster long before its Deployment is, and the old pods still need the old Service until then.
 */
export function holdCompanions(resources: readonly PendingChanges[]): void {
  const companions = resources.filter((each) => each.binding.claim && !isWorkload(each) && each.deletions.length > 0);
  if (companions.length === 0) return;
  const workloads = groupBy(resources.filter(isWorkload), policyOf);
  for (const [policy, alike] of groupBy(companions, policyOf)) {
    const clusters = ClusterSet.union((workloads.get(policy) ?? []).map(clustersNotYetLeft));
    for (const pending of alike) {
      const message = `${pending.subject} stays on this cluster until the workloads that the same policy places have left it, since they may need it`;
      for (const deletion of pending.deletions)
        pending.hold(deletion, makeBeforeBreakGate.wait('Companion', clusters, message));
    }
  }
}

/** The clusters in which a workload still runs only because it has not been able to leave yet. */
function clustersNotYetLeft({ binding, wanted, released }: PendingChanges): ClusterSet {
  const isScheduled = binding.schedule?.reason === 'Success';
  const staying = isScheduled ? clustersOf(wanted).minus(awaitingEviction(binding)) : ClusterSet.EMPTY;
  return clustersOf(released).minus(staying);
}
