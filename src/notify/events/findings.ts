import type { Diagnostic } from '../../api/diagnostics.js';
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Notifier } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';
import { ensure, groupBy } from '../../base/collections.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import type { ResourceStatus } from '../../status/progress/resource-status.js';
import { secretValues, withoutSecrets } from '../../status/redaction.js';
import { CommitJudge, type CommitOutcome } from './commits.js';
import { type Ending, NOT_OVER, clusterEnding, workloadEnding } from './endings.js';
import { clusterProblems, commitSubject, rolloutProblems, sourceProblems } from './fleet-problems.js';
import { GRACE_MS } from './grace.js';
import { NO_CLUSTER, type Problem, incidentId } from './problem.js';
import { approvalProblems, jobProblems, ownerOf, workloadProblems } from './resource-problems.js';
import { Selection } from './selection.js';

type Announced = Omit<Problem, 'graceMs'>;

/** What one look at the fleet shows. It is computed once, and shared by all Notifiers. */
export class FleetFindings {
  readonly byOwner: ReadonlyMap<ResourceKey, readonly ResourceStatus[]>;
  readonly problems: readonly Problem[];
  readonly #byNotifier = new Map<Notifier, Findings>();
  #secrets?: string[];

  constructor(
    readonly fleet: FleetStatus,
    readonly statuses: readonly ResourceStatus[],
    readonly source: Source,
    readonly diagnostics: readonly Diagnostic[] = [],
  ) {
    this.byOwner = groupBy(this.statuses, ownerOf);
    this.problems = [
      ...sourceProblems(fleet.ledger),
      ...clusterProblems(fleet),
      ...workloadProblems(fleet, this.statuses),
      ...jobProblems(fleet, this.statuses),
      ...rolloutProblems(fleet.ledger),
      ...approvalProblems(fleet),
    ].map((problem) => this.redacted(problem));
  }

  for(notifier: Notifier): Findings {
    return ensure(this.#byNotifier, notifier, () => new Findings(this, notifier));
  }

  /** An error from a Lua rule or an API server may quote a plain Secret. */
  redacted(problem: Problem): Problem {
    const { subject, message } = problem;
    if (subject.kind !== 'Secret' && !message.includes('Secret')) return problem;
    this.#secrets ??= secretValues([this.source], [this.fleet.ledger]);
    return { ...problem, message: withoutSecrets({ resource: subject, message }, this.#secrets).message };
  }
}

/** The part of the findings that one Notifier selects. */
export class Findings {
  readonly problems: readonly Problem[];
  readonly #byId: ReadonlyMap<string, readonly Problem[]>;
  readonly #selection: Selection;
  readonly #judge: CommitJudge;
  readonly #outcomes = new Map<string, CommitOutcome>();

  constructor(
    private readonly all: FleetFindings,
    private readonly notifier: Notifier,
  ) {
    this.#selection = new Selection(notifier, all.source, all.fleet.ledger);
    this.#judge = new CommitJudge(all.fleet, all.statuses, this.#selection);
    this.problems = all.problems
      .map((problem) => ({ ...problem, clusters: this.selected(problem) }))
      .filter(({ clusters }) => clusters.size > 0);
    this.#byId = groupBy(this.problems, incidentId);
  }

  get commit(): string | undefined {
    return this.all.fleet.ledger.source?.commit;
  }

  /** The clusters on which the Notifier selects a problem. */
  selected({ event, subject, clusters }: Announced): ClusterSet {
    return this.notifier.events.includes(event) ? this.#selection.clustersOf(subject, clusters) : ClusterSet.EMPTY;
  }

  /**
   * The recent commits that are not in `announced`, by outcome. `known` is what to remember once the live ones have been
   * announced too.
   */
  commits(
    announced: readonly string[],
    incidents: readonly Announced[],
  ): { live: { commit: string; message: string }[]; failed: Problem[]; undecided: string[]; known: string[] } {
    const { history } = this.#judge;
    const isWanted = this.notifier.events.some((event) => event === 'CommitLive' || event === 'CommitFailed');
    const failedBefore = new Set(
      incidents.flatMap(({ event, subject }) => (event === 'CommitFailed' ? subject.name : [])),
    );
    const judged = history
      .filter(({ commit }) => isWanted && !announced.includes(commit))
      .map((changes) => {
        const { commit } = changes;
        const hasFailed = failedBefore.has(commitSubject(commit).name);
        const outcome = ensure(this.#outcomes, `${commit} ${hasFailed}`, () =>
          this.#judge.outcomeOf(changes, hasFailed),
        );
        return { commit, ...this.#orUnpublished(commit, outcome) };
      });
    const live = judged.flatMap((each) => (each.state === 'Live' ? each : []));
    const failed = judged.flatMap((each): Problem[] => {
      if (each.state !== 'Failed' || !this.notifier.events.includes('CommitFailed')) return [];
      const about = { event: 'CommitFailed', subject: commitSubject(each.commit), clusters: NO_CLUSTER } as const;
      return [this.all.redacted({ ...about, reason: 'Failed', message: each.message, graceMs: each.graceMs })];
    });
    const undecided = judged.flatMap(({ state, commit }) => (state === 'Pending' || state === 'Failed' ? commit : []));
    const known = history
      .map(({ commit }) => commit)
      .filter((it) => announced.includes(it) || live.some(({ commit }) => commit === it));
    return { live, failed, undecided, known };
  }

  /** If the git host refuses a work branch, no agent sees the change, so no report will ever show the failure. */
  #orUnpublished(commit: string, outcome: CommitOutcome): CommitOutcome {
    const refusal = this.all.diagnostics.find(({ code, severity }) => code === 'PushRefused' && severity === 'error');
    return refusal && commit === this.commit && outcome.state === 'Pending'
      ? { state: 'Failed', message: refusal.message, graceMs: GRACE_MS.retried }
      : outcome;
  }

  /** `undecided` is from `commits`. */
  endingOf(incident: Announced, undecided: readonly string[]): Ending {
    const { event, subject } = incident;
    const { fleet, byOwner } = this.all;
    const clusters = incident.clusters.minus(clustersOf(this.#byId.get(incidentId(incident)) ?? []));
    if (clusters.size === 0) return NOT_OVER;
    if (event === 'ClusterSilent' || event === 'WorkloadFailed')
      return subject.key === undefined
        ? clusterEnding(fleet, clusters)
        : workloadEnding(fleet, byOwner.get(subject.key) ?? [], clusters);
    const isUndecided =
      event === 'CommitFailed' && undecided.some((commit) => commitSubject(commit).name === subject.name);
    return isUndecided ? NOT_OVER : { recovered: clusters, removed: ClusterSet.EMPTY };
  }
}
