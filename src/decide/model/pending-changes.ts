import { type ResourceKey, describeResource } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, RecreateGrant, ReleasedGroup, Wait } from '../../api/ledger/ledger.js';
import { sameJsonCached } from '../../base/json.js';
import type { ApprovedDeletions } from '../members/clusters.js';
import type { DesiredBinding, ReleaseRules } from './desired-binding.js';
import type { DeclaredWait } from './waits.js';
import { type WorkChange, type WorkDeletion, pairGroups, sameWork } from './work-changes.js';

const onClusters = (clusters: ClusterSet, group: ReleasedGroup): ReleasedGroup =>
  group.clusters === clusters ? group : { ...group, clusters };

/**
 * One resource's changes while they pass the gates. A gate reads `changes` and calls `hold` for those that must wait.
 * The changes that remain after the last gate are released. These objects exist only inside `release`.
 */
export class PendingChanges implements DesiredBinding {
  readonly key: ResourceKey;
  readonly binding: DesiredBinding['binding'];
  readonly previous: Binding | undefined;
  readonly before: readonly ReleasedGroup[];
  readonly wanted: readonly ReleasedGroup[];
  readonly rules: ReleaseRules;
  /** The clusters on which a DeletionApproval covers this resource's deletion. */
  readonly granted: ClusterSet;
  /** Clusters on which an earlier gate knows the deletion to be intended, so that the deletion budget ignores it. */
  exemptFromBudget = ClusterSet.EMPTY;
  /** Clusters whose agents must neither apply nor repair the released Work. */
  suspendedOn = ClusterSet.EMPTY;
  /** The replica move in progress. The make-before-break gate sets it. */
  move: Binding['move'];
  /** The approved recreations that are not done yet. The recreate-approval gate sets them. */
  recreateGrants: readonly RecreateGrant[] = [];

  #changes: readonly WorkChange[];
  /** Works that are not part of any remaining change: unchanged ones, and those that a gate has held or added. */
  readonly #kept: ReleasedGroup[];
  /** `wanted` equals `before`. `#kept` then leaves out the unchanged Works, of which there may be a thousand. */
  readonly #isSteady: boolean;
  readonly #waits: Wait[];

  /** Compares the Works that a resource has with those that it should have. */
  static of(desired: DesiredBinding, approved: ApprovedDeletions): PendingChanges {
    const isSteady = sameJsonCached(desired.before, desired.wanted);
    const changes: WorkChange[] = [];
    const kept: ReleasedGroup[] = [];
    for (const change of isSteady ? [] : pairGroups(desired.before, desired.wanted)) {
      if (change.to && sameWork(change.from, change.to)) kept.push(onClusters(change.clusters, change.to));
      else changes.push(change);
    }
    return new PendingChanges(desired, changes, kept, isSteady, grantedClusters(desired, changes, approved));
  }

  private constructor(
    desired: DesiredBinding,
    changes: readonly WorkChange[],
    kept: ReleasedGroup[],
    isSteady: boolean,
    granted: ClusterSet,
  ) {
    this.key = desired.key;
    this.binding = desired.binding;
    this.previous = desired.previous;
    this.before = desired.before;
    this.wanted = desired.wanted;
    this.rules = desired.rules;
    this.granted = granted;
    this.#changes = changes;
    this.#kept = kept;
    this.#isSteady = isSteady;
    this.#waits = [...desired.binding.waits];
  }

  /** The resource as messages name it, such as `Deployment shop/web`. */
  get subject(): string {
    return describeResource(this.binding.resource);
  }

  /** The changes that no gate has held so far. Holding one does not alter a list that was read before. */
  get changes(): readonly WorkChange[] {
    return this.#changes;
  }

  /**
   * The changes that remove a Work from clusters: because the resource has left the source (`binding.removed`), or
   * because it moves elsewhere. This includes Works whose object the agent will only orphan.
   */
  get deletions(): WorkDeletion[] {
    return this.#changes.filter(isDeletion);
  }

  /** The `deletions` after which the agent deletes the object, and does not just orphan it. */
  get objectDeletions(): WorkDeletion[] {
    return this.deletions.filter(({ from }) => !from.work.work.preserveOnDeletion);
  }

  /**
   * Holds one of `changes` on those of its clusters that are in `wait.clusters`. They keep their old Work, or get
   * `instead`. Returns the change for the remaining clusters, which is the value to pass to any further `hold`.
   */
  hold<Change extends WorkChange>(change: Change, wait: DeclaredWait, instead = change.from): Change {
    const held = change.clusters.intersect(wait.clusters);
    if (held.size === 0) return change;
    const rest = this.#remove(change, held);
    if (instead) this.#kept.push({ ...instead, clusters: held });
    this.#waits.push({ ...wait, clusters: held });
    return rest;
  }

  /** Like `hold`, but the clusters get the Work `to`, and that new change still has to pass the later gates. */
  amend(change: WorkChange, wait: DeclaredWait, to: ReleasedGroup): WorkChange {
    const clusters = change.clusters.intersect(wait.clusters);
    if (clusters.size === 0) return change;
    const rest = this.#remove(change, clusters);
    this.#changes = [...this.#changes, { clusters, from: change.from, to }];
    this.#waits.push({ ...wait, clusters });
    return rest;
  }

  /** Gives some clusters a Work that placement did not ask for. */
  add(group: ReleasedGroup, wait: DeclaredWait): void {
    this.#kept.push(group);
    this.#waits.push(wait);
  }

  /** Records a wait without holding any change. */
  note(wait: DeclaredWait): void {
    this.#waits.push(wait);
  }

  /** The Works that the clusters would have if no further gate held anything. */
  get released(): readonly ReleasedGroup[] {
    if (this.#isSteady) return this.#kept.length === 0 ? this.wanted : mergeGroups([...this.wanted, ...this.#kept]);
    const changed = this.#changes.flatMap(({ clusters, to }) => (to ? [onClusters(clusters, to)] : []));
    return mergeGroups([...this.#kept, ...changed]);
  }

  get waits(): Wait[] {
    // A resource that has no cluster yet waits with an empty set of clusters, and `mergeGroups` drops such entries.
    return [...this.binding.waits.filter(({ clusters }) => clusters.size === 0), ...mergeGroups(this.#waits)];
  }

  #remove<Change extends WorkChange>(change: Change, clusters: ClusterSet): Change {
    const rest = { ...change, clusters: change.clusters.minus(clusters) };
    this.#changes = this.#changes.flatMap((each) => (each !== change ? [each] : rest.clusters.size > 0 ? [rest] : []));
    return rest;
  }
}

const isDeletion = (change: WorkChange): change is WorkDeletion => change.from !== undefined && change.to === undefined;

/**
 * The clusters on which this resource's deletion is approved. A DeletionApproval counts only in the first decision that
 * sees it, so `previous.granted` remembers the approval while another gate still holds the deletion.
 */
function grantedClusters(
  { key, previous }: DesiredBinding,
  changes: readonly WorkChange[],
  approved: ApprovedDeletions,
): ClusterSet {
  if (changes.length === 0) return ClusterSet.EMPTY;
  const deleting = clustersOf(changes.filter(isDeletion));
  if (deleting.size === 0 || approved.resources.has(key)) return deleting;
  return deleting.intersect(ClusterSet.union([approved.clusters, previous?.granted ?? ClusterSet.EMPTY]));
}
