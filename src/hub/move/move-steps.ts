// The order of the ref updates after the ledger has switched a cluster. Each step starts from refs that a listing has
// shown, so a crash or a second hub at any point only repeats one.
import type { FormerRepo } from '../../api/ledger/repo-move.js';
import type { ClusterRefs } from './other-repos.js';

export interface MoveState {
  readonly movedFrom: FormerRepo;
  /** Absent while the old repository cannot be read. */
  readonly old: ClusterRefs | undefined;
  /** The new repository has a work commit from the switch or later. */
  readonly isOpen: boolean;
  /** One of the hub's own pushes to the old repository may still land. */
  readonly mayGainRefs: boolean;
  /** The new repository has a report, however old. */
  readonly hasReport: boolean;
  /** The old repository has a newer report than the new one. */
  readonly hasNewerReport: boolean;
  /** The new repository has a report from the switch or later. */
  readonly hasCopy: boolean;
  /** The new repository is the gateway, which takes a report in the same push as the work branch. */
  readonly isAtomic: boolean;
}

export interface MoveSteps {
  readonly copiesReport?: boolean;
  /** Whether the work branch may be written in the new repository. */
  readonly mayOpen: boolean;
  readonly deletes?: readonly (keyof ClusterRefs)[];
}

export function nextSteps(state: MoveState): MoveSteps {
  const { movedFrom, old, isOpen, mayGainRefs, hasReport, isAtomic } = state;
  if (movedFrom.isConfirmed) return { mayOpen: true, deletes: old && nextDeletions(old) };
  // After a switch that the agent did not ask for, the old branch may not name the new repository. An agent that finds
  // it missing looks elsewhere.
  if (isOpen) return { mayOpen: true, deletes: movedFrom.lastAccepted ? ['work'] : [] };
  if (!old) return { mayOpen: hasReport && !movedFrom.mustClose };
  const copiesReport = /* mutant: move-copies-status */ needsCopy(state);
  if (!movedFrom.mustClose) return { copiesReport, mayOpen: !copiesReport || isAtomic };
  // The status branch is deleted by compare-and-swap from the commit that was copied, so no claim can follow that.
  const deletes = copiesReport && !old.work ? [] : nextDeletions(old);
  return { copiesReport, mayOpen: (old.work ?? old.status) === undefined && !mayGainRefs, deletes };
}

/** A git host gets one copy if that will do. A second is a force-push, or else loses the agent's signature. */
function needsCopy({ movedFrom, old, hasNewerReport, hasCopy, isAtomic }: MoveState): boolean {
  return hasNewerReport && (isAtomic || (movedFrom.mustClose ? old?.work === undefined : !hasCopy));
}

/** Beside a work branch, a missing status branch would tell an agent that none of its Jobs has started. */
function nextDeletions({ work }: ClusterRefs): (keyof ClusterRefs)[] {
  return work ? ['work'] : ['status', 'heartbeat'];
}
