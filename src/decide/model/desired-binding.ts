import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Binding, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { Work } from '../../api/protocol/work.js';

/** How the gates treat a resource. The resource's lifecycle chooses these rules, so that no gate tests for a kind. */
export interface ReleaseRules {
  /**
   * How the resource moves between clusters:
   * - `MakeBeforeBreak`: the old copy stays until the new copy is healthy.
   * - `BreakBeforeMake`: the old copy must be gone before the new copy is created.
   * - `Handover`: the kind's own code gives unfinished work, such as a Job's completions, to another cluster, and the
   *   gates do not order the move.
   */
  readonly moves: 'MakeBeforeBreak' | 'BreakBeforeMake' | 'Handover';
  /**
   * The hub runs the template itself, as when it fires a CronJob. A copy left in a cluster would run as well, so that
   * copy must really be deleted, and never orphaned.
   */
  readonly runsOnHub: boolean;
  /** Being in no cluster is normal for this resource, so deleting its last copy needs no approval. */
  readonly mayBeUnplaced: boolean;
  /** Deleting the resource is routine: that needs no approval, and does not count towards the deletion budget. */
  readonly isDisposable: boolean;
  /** A policy or an annotation may ask for the object to be orphaned instead of deleted. */
  readonly canBePreserved: boolean;
  /**
   * Changes the last Work of a resource that turns out to be another tool's hook, of a type that gitmada never applies.
   * The object is orphaned in any case. This may also keep it from starting.
   */
  readonly asSkippedHook: (work: Work) => Work;
}

export const STANDARD_RELEASE_RULES: ReleaseRules = {
  moves: 'MakeBeforeBreak',
  runsOnHub: false,
  mayBeUnplaced: false,
  isDisposable: false,
  canBePreserved: true,
  asSkippedHook: (work) => work,
};

/** What should be true of one resource, if no gate objects. */
export interface BindingTarget {
  /** The next binding, without the fields that the gates decide. */
  readonly binding: Omit<Binding, 'released' | 'granted' | 'vacated' | 'move' | 'recreateGrants'>;
  /** The Works that the clusters should have, in the form that `mergeGroups` returns. */
  readonly wanted: readonly ReleasedGroup[];
  /** The resource's binding in the last ledger. */
  readonly previous: Binding | undefined;
}

/** The result of placement for one resource, which is the input of the gates. */
export interface DesiredBinding extends BindingTarget {
  readonly key: ResourceKey;
  /**
   * The Works that the clusters have now, with `suspended` cleared so that they can be compared with `wanted`. Clusters
   * that have left the source and keep their objects are left out.
   */
  readonly before: readonly ReleasedGroup[];
  readonly rules: ReleaseRules;
}
