import { clustersOf, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, ReleasedGroup } from '../../api/ledger/ledger.js';
import { holdForHooks } from '../features/charts/hooks.js';
import { holdUntilVacated, vacatedBy } from '../features/cronjobs/handover.js';
import { holdForPurge } from '../features/failover/purge.js';
import type { ReleaseContext } from '../model/context.js';
import { type DesiredBinding, PendingChanges } from '../model/pending-changes.js';
import { grantDeletions, holdDeletions, keepHolding } from './held-deletions.js';
import { holdWhatIsInUse } from './in-use.js';
import { holdForPreservation } from './keeping.js';
import { makeBeforeBreak, unfinishedMove } from './make-before-break.js';
import { holdUntilSealed } from './sealing.js';
import { holdSuspended, markSuspended, withoutSuspensionMarks } from './suspension.js';

/** Holds what a Rollout has not reached. It may add passages of its own. */
export type StagingGate = (passages: readonly PendingChanges[], context: ReleaseContext) => PendingChanges[];

/** Passes every change through the gates, in order, and gives the bindings that result. */
export function release(
  proposals: readonly DesiredBinding[],
  context: ReleaseContext,
  staging: StagingGate,
): { bindings: Binding[]; wakeAt?: number } {
  const passages = proposals.map(
    (proposal) => new PendingChanges(proposal, stillManaged(proposal.previous?.released ?? [], context)),
  );
  for (const passage of passages) {
    if (passage.changes.length > 0) {
      grantDeletions(passage, context);
      // mutant: keep-holding
      keepHolding(passage, context);
    }
    holdSuspended(passage);
    holdWhileRenderingFails(passage, context);
    holdUntilVacated(passage, context);
    holdForPurge(passage);
  }
  passages.push(...staging(passages, context));
  holdUntilSealed(passages, context);
  holdForHooks(passages, context);
  holdForPreservation(passages, context);
  // mutant: hold-deletions
  holdDeletions(passages, context);
  // After the budget has counted them, or a mass move would slip under it as one replacement after another came up.
  const wakeAt = makeBeforeBreak(passages, context);
  holdWhatIsInUse(passages, context);

  const bindings = passages.flatMap((passage) => {
    const { binding } = passage.proposal;
    const released = markSuspended(passage.released, binding.claim, context);
    const vacated = vacatedBy(passage, context);
    if (binding.removed && released.length === 0 && !vacated) return [];
    const granted = passage.granted.size > 0 ? passage.granted.intersect(clustersOf(released)) : undefined;
    return [
      {
        ...binding,
        released,
        vacated,
        move: unfinishedMove(passage),
        waits: passage.waits,
        granted: granted?.size ? granted : undefined,
      },
    ];
  });
  return { bindings, wakeAt };
}

function stillManaged(
  groups: readonly ReleasedGroup[],
  { abandoned, encode }: ReleaseContext,
): readonly ReleasedGroup[] {
  const plain = withoutSuspensionMarks(groups, encode);
  return abandoned.size === 0
    ? plain
    : mergeGroups(plain.map((group) => ({ ...group, clusters: group.clusters.minus(abandoned) })));
}

/** Replicas must not leave one cluster for another whose Work could not be made. */
function holdWhileRenderingFails(passage: PendingChanges, { leaving }: ReleaseContext): void {
  if (passage.proposal.binding.target.every(({ work }) => work !== undefined)) return;
  const message = 'It is not scaled down or deleted here while its rendering fails for another cluster';
  for (const change of passage.changes) {
    const { clusters, from, to } = change;
    if (!from || (to && (to.replicas ?? 0) >= (from.replicas ?? 0))) continue;
    passage.hold(change, {
      clusters: clusters.minus(leaving),
      gate: 'RenderFailed',
      reason: 'FailsElsewhere',
      message,
    });
  }
}
