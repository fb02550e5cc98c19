import type { Manifest, ResourceKey } from '../../../api/kubernetes/identity.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import type { Run } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { ensure } from '../../../base/collections.js';
import type { ObservedClusters } from '../../members/clusters.js';
import { currentReports } from '../../members/members.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { followsNewClusters, handoverOf, runsOnEveryCluster } from './annotations.js';
import { newRun, runIdOf, runTokenOf } from './identity.js';
import { observeRun } from './observe.js';
import { withResult } from './past-runs.js';
import { reportedResults, withoutForeignRuns } from './reported-runs.js';

/** Updates each run in the ledger from the clusters' reports. */
export function observeRuns(inputs: DecisionInputs, { members }: ObservedClusters): JobRuns {
  const { ledger, now, source } = inputs;
  // Reports are matched against the members of the previous ledger, so the last report of a cluster that this decision
  // removes from the fleet still counts.
  const reports = currentReports(ledger, inputs.reports);
  const observed = new Map([...ledger.runs].map(([id, run]) => [id, observeRun(run, members, reports)]));
  const history = { forMs: source.fleet.rememberJobsMs, reports: withoutForeignRuns(inputs.reports, ledger) };
  return new JobRuns(observed, reports, ledger, history, now);
}

/** What is known of runs that the ledger's `runs` section does not hold. */
interface RunHistory {
  /** The Fleet's `rememberJobsFor`. Without it, a run is remembered for ever. */
  readonly forMs: number | undefined;
  /**
   * The agents' reports, for their lists of started shares. Reports from a cluster's earlier membership are included,
   * so that joining again does not make a cluster repeat a Job.
   */
  readonly reports: ReadonlyMap<string, Report>;
}

/** A read-only lookup of the fleet's runs at the start of a pass, both current and past. */
export class JobRuns {
  /** Caches `#recall`, which may have to search every agent's list of started shares. */
  readonly #recalled = new Map<string, { run: Run | undefined }>();

  constructor(
    /** The ledger's runs by id, updated from `reports`. */
    readonly observed: ReadonlyMap<string, Run>,
    readonly reports: ReadonlyMap<string, Report>,
    private readonly ledger: Ledger,
    private readonly history: RunHistory,
    private readonly now: number,
  ) {}

  /** The run of this Job, if it has had or begun one. */
  find(job: Manifest): Run | undefined {
    return this.#find(runIdOf(job), job);
  }

  /**
   * The run that a Job in the source stands for, which is a new one if the Job has not run. `isEdited` means that an
   * immutable field was changed without asking for a new run, so the result is still the run from before that edit.
   */
  runOf(key: ResourceKey, job: Manifest): { run: Run; isEdited: boolean } {
    const id = runIdOf(job);
    const binding = this.ledger.bindings.get(key);
    const current = this.observed.get(binding?.run ?? '');
    // A Job that the hub created from a CronJob is not in git, so nobody can have edited it. If its id differs from the
    // recorded run's, a recovery has regenerated its manifest, and it is still the same run.
    if (current && binding?.firedBy !== undefined) return { run: reopened(current, job, false), isEdited: false };
    if (current && current.id !== id && current.token === runTokenOf(job) && current.shares.length > 0)
      return { run: current, isEdited: true };
    const run = this.#find(id, job) ?? newRun(job, this.now);
    return { run: reopened(run, job, followsNewClusters(run, job)), isEdited: false };
  }

  #find(id: string, job: Manifest): Run | undefined {
    const run = this.observed.get(id);
    if (run?.shares.length) return run;
    return ensure(this.#recalled, id, () => ({ run: this.#recall(id, job) })).run ?? run;
  }

  /**
   * Looks for a past run in the ledger's remembered runs, and then in the agents' reports. Agents never expire their
   * records, so their reports are ignored here if `rememberJobsFor` is set. An expired entry in the ledger is ignored
   * too, but is deleted only much later, in case this hub's clock is wrong.
   */
  #recall(id: string, job: Manifest): Run | undefined {
    const { forMs, reports } = this.history;
    const past = this.ledger.remembered?.get(id);
    const kept = past && this.now < past.removedAt + (forMs ?? Infinity) ? past.result : undefined;
    const result =
      kept ??
      /* mutant: recall-reported-run */ (forMs === undefined ? reportedResults(reports, id).get(id) : undefined);
    return result && withResult(newRun(job, this.now), result, runsOnEveryCluster(job));
  }
}

/**
 * Clears a finished run's outcome, so that it can get new shares, in two cases: the run is Lost and the Job is
 * annotated for a `Force` handover, or the Job is annotated `EveryCluster` and clusters that join later must run it
 * too.
 */
function reopened(run: Run, job: Manifest, takesNewClusters: boolean): Run {
  const reopens = takesNewClusters || (run.outcome === 'Lost' && handoverOf(job) === 'Force');
  return { ...run, removedAt: undefined, outcome: reopens ? undefined : run.outcome };
}
