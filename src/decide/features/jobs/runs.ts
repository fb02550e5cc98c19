import { type Manifest, type ResourceKey, keyOf } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import type { Binding, Ledger, Member, ReleasedGroup } from '../../../api/ledger/ledger.js';
import { type PastRun, RememberedRuns } from '../../../api/ledger/remembered-runs.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { ensure } from '../../../base/collections.js';
import { withOutcome } from './allocations.js';
import type { Handover } from './handover.js';
import { newRun, runIdOf, runTokenOf, shareIdOf } from './identity.js';
import { endShare, observeRun, shareReportOf } from './observe.js';
import { resultOf, withResult } from './past-runs.js';
import { reportedResults } from './reported-runs.js';

export const handoverOf = ({ metadata }: Manifest): Handover =>
  (metadata.annotations?.[ANNOTATIONS.jobHandover] ?? 'Drain') as Handover;

export const runsOnEveryCluster = ({ metadata }: Manifest): boolean =>
  metadata.annotations?.[ANNOTATIONS.jobScope] === 'EveryCluster';

export const followsNewClusters = (run: Run, job: Manifest): boolean =>
  runsOnEveryCluster(job) && !run.divided && !run.sealed;

/** The Works that are out, by cluster and share id. */
export function publishedShares(released: readonly ReleasedGroup[]): Map<string, ReleasedGroup> {
  return new Map(
    released.flatMap((group) =>
      group.clusters.names.map((cluster) => [`${cluster} ${group.work.work.share?.id}`, group] as const),
    ),
  );
}

export interface JobMemory {
  /** `rememberJobsFor`. Without it, a run is remembered for good. */
  readonly forMs: number | undefined;
  /** Those of earlier memberships too: what a cluster has run stays true. */
  readonly reports: ReadonlyMap<string, Report>;
}

/** The fleet's runs during one decision, brought up to date with the reports. */
export class JobRuns {
  readonly runs: ReadonlyMap<string, Run>;
  readonly #recalled = new Map<string, { run: Run | undefined }>();

  constructor(
    private readonly ledger: Ledger,
    readonly members: ReadonlyMap<string, Member>,
    private readonly reports: ReadonlyMap<string, Report>,
    readonly now: number,
    private readonly memory: JobMemory,
  ) {
    this.runs = new Map([...ledger.runs].map(([id, run]) => [id, observeRun(run, members, reports)]));
  }

  /** What is known of this Job's run, if it has had or begun one. */
  find(job: Manifest): Run | undefined {
    return this.#find(runIdOf(job), job);
  }

  #find(id: string, job: Manifest): Run | undefined {
    const run = this.runs.get(id);
    if (run?.shares.length) return run;
    return ensure(this.#recalled, id, () => ({ run: this.#recall(id, job) })).run ?? run;
  }

  /** The run that a Job in the source stands for. `edited` if that is an older one, which it may not replace. */
  runOf(key: ResourceKey, job: Manifest): { run: Run; edited: boolean } {
    const id = runIdOf(job);
    const binding = this.ledger.bindings.get(key);
    const current = this.runs.get(binding?.run ?? '');
    // Nobody edits a fired Job, though a recovered ledger may have had to make its manifest anew.
    const fired = binding?.firedBy !== undefined ? current : undefined;
    if (!fired && current && current.id !== id && current.token === runTokenOf(job) && current.shares.length > 0)
      return { run: current, edited: true };
    const run = fired ?? this.#find(id, job) ?? newRun(job, this.now);
    // These are the only two things that open a run again, and the user asks for both by name.
    const reopens = (run.outcome === 'Lost' && handoverOf(job) === 'Force') || (followsNewClusters(run, job) && !fired);
    return { run: { ...run, removedAt: undefined, outcome: reopens ? undefined : run.outcome }, edited: false };
  }

  /**
   * The runs to store. The gates have had the last word on the Works, so a new share that they kept back is struck out,
   * and one whose Work they let go is cancelled. A run that left the source is remembered, unless it `needsNoRecord`.
   */
  close(
    planned: ReadonlyMap<string, Run>,
    bindings: ReadonlyMap<ResourceKey, Binding>,
    needsNoRecord: (run: Run) => boolean,
  ): Pick<Ledger, 'runs' | 'remembered'> {
    const runs = new Map<string, Run>();
    const removed = new Map<string, PastRun>();
    for (const [id, run] of new Map([...this.runs, ...planned])) {
      const binding = bindings.get(keyOf(run.resource));
      const matched = this.#matchWorks(run, binding?.released ?? []);
      if (binding?.run === id || matched.shares.some(isActive)) runs.set(id, matched);
      else if (/* mutant: remember-removed-run */ matched.shares.length > 0 && !needsNoRecord(run))
        removed.set(id, { removedAt: matched.removedAt ?? this.now, result: resultOf(matched) });
    }
    const { remembered = RememberedRuns.NONE } = this.ledger;
    const returned = [...runs].flatMap(([id, { shares }]) => (shares.length > 0 && id) || []);
    return { runs, remembered: remembered.without(returned).with(removed).orNothing };
  }

  /**
   * Agents keep their record whatever `rememberJobsFor` says, so where that is set, only a recovery goes by them. A
   * record that has expired is passed over here, and is deleted only much later, in case this clock is wrong.
   */
  #recall(id: string, job: Manifest): Run | undefined {
    const { forMs, reports } = this.memory;
    const past = this.ledger.remembered?.get(id);
    const kept = past && this.now < past.removedAt + (forMs ?? Infinity) ? past.result : undefined;
    const result =
      kept ??
      /* mutant: recall-reported-run */ (forMs === undefined ? reportedResults(reports, id).get(id) : undefined);
    return result && withResult(newRun(job, this.now), result, runsOnEveryCluster(job));
  }

  #matchWorks(run: Run, released: readonly ReleasedGroup[]): Run {
    if (!run.shares.some(isActive)) return run;
    const published = publishedShares(released);
    const known = this.runs.get(run.id)?.shares.length ?? 0;
    const shares = run.shares.flatMap((share, index) => {
      if (!isActive(share) || published.has(`${share.cluster} ${shareIdOf(run, share)}`)) return [share];
      return index < known ? [endShare(share, 'Cancelled', shareReportOf(run, share, this.reports))] : [];
    });
    return withOutcome({ ...run, shares });
  }
}
