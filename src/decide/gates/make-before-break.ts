import { keyOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Claim, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { earliest, groupBy } from '../../base/collections.js';
import { canonicalJson } from '../../base/json.js';
import { timestampOf } from '../../base/time.js';
import { isCronJob } from '../features/cronjobs/spec.js';
import { evictedBy } from '../features/failover/purge.js';
import type { ReleaseContext } from '../model/context.js';
import { type PendingChanges, type WorkChange, pairGroups } from '../model/pending-changes.js';
import { rescaleGroup } from '../render/rescale.js';

const DEFAULT_GRACE_MS = 600_000;

/** A kind without replicas counts as one. */
const amount = (group: ReleasedGroup | undefined): number => (group ? (group.replicas ?? 1) : 0);
const gains = ({ from, to }: WorkChange): boolean => amount(to) > amount(from);
const loses = ({ from, to }: WorkChange): boolean => amount(to) < amount(from);

/**
 * No cluster gives up replicas while those that replace them are not healthy, or until the grace period has passed with
 * the replacement out. Jobs are handed over instead, and a CronJob must break first. Gives the earliest end of a grace period.
 */
export function makeBeforeBreak(passages: readonly PendingChanges[], context: ReleaseContext): number | undefined {
  const movable = passages.filter(
    ({ proposal: { binding } }) => binding.run === undefined && !binding.removed && !isCronJob(binding.resource),
  );
  const wakeAt = earliest(movable.map((passage) => holdUntilMade(passage, context)));
  holdCompanions(movable);
  return wakeAt;
}

/** After every gate. While any holds the loss, the move is remembered, or its grace period would begin again and again. */
export function unfinishedMove({ move, released, proposal }: PendingChanges): PendingChanges['move'] {
  return move && pairGroups(released, proposal.wanted).some(loses) ? move : undefined;
}

/** Gives the end of the grace period, if one is running. */
function holdUntilMade(passage: PendingChanges, context: ReleaseContext): number | undefined {
  const { binding, previous, wanted } = passage.proposal;
  if (passage.before.length === 0 || (passage.changes.length === 0 && passage.waits.length === 0)) return undefined;
  // Against the target, not against what earlier gates let out: a gain that is held is still a gain to wait for.
  const pieces = pairGroups(passage.before, wanted);
  if (!pieces.some(loses)) return undefined;
  const arriving = clustersOf(pieces.filter(gains));
  const healthy = clustersThatSay(passage, context, ({ applied, health }) => applied && health === 'Healthy');
  // One that the move has since turned away from is remembered, in case it turns back.
  const gained = ClusterSet.union([arriving, previous?.move?.gaining ?? ClusterSet.EMPTY]);
  const named = gained.intersect(clustersOf(wanted));
  const gaining = named.size > 0 ? named : heirsOfLastHealthy(clustersOf(wanted), healthy, context);
  const awaited = gaining.minus(healthy.minus(arriving));
  if (awaited.size === 0) return undefined;

  // The clock runs only while the replacement has a real chance: it is out, and its clusters have taken it up.
  const withheld = clustersOf(pairGroups(passage.released, wanted).filter(gains));
  const running = arriving.size + withheld.size === 0 && awaited.minus(context.reporting).size === 0;
  const takenUp = awaited.minus(clustersThatSay(passage, context, () => true)).size === 0;
  const since = running ? (previous?.move?.since ?? (takenUp ? context.now : undefined)) : undefined;
  const until = since === undefined ? undefined : since + graceMs(binding.claim, context);
  passage.move = { gaining: ClusterSet.union([gaining, gained.intersect(clustersOf(passage.before))]), since };
  if (until !== undefined && context.now >= until) return undefined;

  const orElse = until === undefined ? '' : `, or until ${timestampOf(until)}`;
  const message = `It gives up nothing here until it is healthy on ${awaited.toString()}${orElse}`;
  const losing = passage.changes.filter(loses);
  // No cluster waits for itself alone: fewer replicas may be just what makes it healthy.
  const exempt = ClusterSet.union([evictedBy(binding, 'Directly'), awaited.size === 1 ? awaited : ClusterSet.EMPTY]);
  const clusters = clustersOf(losing).minus(exempt);
  for (const change of losing) {
    // Only the count waits. A new image still arrives, or a staged rollout could wait for this cluster for ever.
    const instead = change.from && change.to && rescaleGroup(change.to, change.from.replicas, context);
    passage.hold(change, { clusters, gate: 'MakeBeforeBreak', reason: 'AwaitingReplacement', message }, instead);
  }
  return until;
}

/** The reporting clusters whose report is about the Work that they have, and passes a test. */
function clustersThatSay(
  { before, proposal }: PendingChanges,
  { reports, reporting }: ReleaseContext,
  test: (report: WorkReport) => boolean,
): ClusterSet {
  const key = keyOf(proposal.binding.resource);
  return ClusterSet.union(
    before.map(({ clusters, work }) =>
      clusters.intersect(reporting).filter((cluster) => {
        const report = reports.get(cluster)?.works.get(key);
        return report?.work === work.id && test(report);
      }),
    ),
  );
}

/** A move may come as two commits, one that adds a cluster and one that drops another. The last healthy copy waits all the same. */
function heirsOfLastHealthy(staying: ClusterSet, healthy: ClusterSet, { reporting }: ReleaseContext): ClusterSet {
  if (healthy.size === 0 || healthy.intersect(staying).size > 0) return ClusterSet.EMPTY;
  const able = staying.intersect(reporting);
  return able.size > 0 ? able : staying;
}

function graceMs(claim: Claim | undefined, { settings }: ReleaseContext): number {
  const seconds = claim?.spec.failover?.application?.gracePeriodSeconds;
  return seconds === undefined ? (settings.moveGraceMs ?? DEFAULT_GRACE_MS) : seconds * 1000;
}

const isWorkload = ({ proposal }: PendingChanges): boolean => proposal.binding.schedule?.replicas !== undefined;
const policyOf = ({ proposal }: PendingChanges): string => canonicalJson(proposal.binding.claim?.policy ?? null);

/** A Service that moves with its Deployment needs no room, and is healthy long before it. It must not leave first. */
function holdCompanions(passages: readonly PendingChanges[]): void {
  const companions = passages.filter(
    (each) => each.proposal.binding.claim && !isWorkload(each) && each.deletions.length > 0,
  );
  if (companions.length === 0) return;
  const workloads = groupBy(passages.filter(isWorkload), policyOf);
  const message = 'It stays here as long as the workloads of its policy do';
  for (const [policy, alike] of groupBy(companions, policyOf)) {
    const clusters = ClusterSet.union((workloads.get(policy) ?? []).map(lingering));
    for (const passage of alike) {
      for (const deletion of passage.deletions)
        passage.hold(deletion, { clusters, gate: 'MakeBeforeBreak', reason: 'Companion', message });
    }
  }
}

/** Where a workload still runs only because it could not leave yet. */
function lingering({ proposal: { binding, wanted }, released }: PendingChanges): ClusterSet {
  const unevicted = clustersOf(binding.waits.filter(({ gate }) => gate === 'Eviction'));
  const settled = binding.schedule?.reason === 'Success' ? clustersOf(wanted).minus(unevicted) : ClusterSet.EMPTY;
  return clustersOf(released).minus(settled);
}
