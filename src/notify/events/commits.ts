import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { type CommitChanges, commitHistory } from '../../api/ledger/commit-changes.js';
import { plural } from '../../base/words.js';
import { type CommitVerdict, judgeCommit } from '../../status/commit/verdict.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import type { ResourceStatus } from '../../status/progress/resource-status.js';
import { GRACE_MS } from './grace.js';
import type { Selection } from './selection.js';

export type CommitOutcome =
  | { readonly state: 'Live'; readonly message: string }
  | { readonly state: 'Failed'; readonly message: string; readonly graceMs: number }
  /** `Superseded` includes a commit that changed nothing that the Notifier selects. */
  | { readonly state: 'Pending' | 'Superseded' };

/** Judges the recent commits by what they changed in one Notifier's part of the fleet. */
export class CommitJudge {
  readonly history: readonly CommitChanges[];
  readonly #statuses: readonly ResourceStatus[];
  readonly #clusters: ClusterSet;

  constructor(
    private readonly fleet: FleetStatus,
    statuses: readonly ResourceStatus[],
    private readonly selection: Selection,
  ) {
    this.history = commitHistory(fleet.ledger);
    this.#statuses = statuses.filter(({ key }) => selection.hasResource(key));
    this.#clusters = fleet.clusters.minus(selection.excluded);
  }

  /**
   * An edge fleet always has a cluster that is away, so a commit is live without those, and the message names them.
   * But a commit that `hasFailed` may have failed on that very cluster, and so waits for it.
   */
  outcomeOf(changes: CommitChanges, hasFailed: boolean): CommitOutcome {
    const { everything, joined, changed, commit } = changes;
    const selected = changed.filter(({ resources }) => resources.some((key) => this.selection.hasResource(key)));
    if (!everything && !joined && selected.length === 0) return { state: 'Superseded' };
    const whole = this.#judge(commit, this.#clusters);
    if (whole.state === 'Failed')
      return { state: 'Failed', message: whole.reason, graceMs: whole.final ? GRACE_MS.certain : GRACE_MS.retried };
    if (whole.state === 'Superseded') return { state: 'Superseded' };
    const removes = selected.some(({ removed }) => removed && removed.intersect(this.#clusters).size > 0);
    if (whole.state === 'Live')
      return whole.placements.wanted > 0 || removes ? live(whole, ClusterSet.EMPTY) : { state: 'Superseded' };
    return hasFailed ? { state: 'Pending' } : this.#withoutAbsent(commit);
  }

  #withoutAbsent(commit: string): CommitOutcome {
    const absent = this.#clusters.filter((name) => this.fleet.ledger.members.get(name)?.liveness !== 'Reporting');
    const rest = absent.size > 0 ? this.#judge(commit, this.#clusters.minus(absent)) : undefined;
    return rest?.state === 'Live' && rest.placements.wanted > 0 ? live(rest, absent) : { state: 'Pending' };
  }

  #judge(commit: string, clusters: ClusterSet): CommitVerdict {
    const rollouts = [...this.fleet.ledger.rollouts.keys()].filter((name) =>
      this.selection.has({ kind: 'Rollout', name }),
    );
    // WorkloadFailed announces a cause, once it has lasted on one cluster.
    return judgeCommit(this.fleet, { commit, clusters, rollouts, statuses: this.#statuses, toleratesCauses: true });
  }
}

function live({ clusters: { done } }: CommitVerdict, absent: ClusterSet): CommitOutcome {
  const where =
    done > 0 ? `The commit's changes are in place on ${plural(done, 'cluster')}` : "The commit's deletions are done";
  return {
    state: 'Live',
    message: absent.size > 0 ? `${where}. Not reporting, and so not counted: ${absent.toString()}` : where,
  };
}
