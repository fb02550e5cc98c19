import pMap from 'p-map';
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { isAboutRun } from '../../api/protocol/health-state.js';
import type { WorkReport, WorkReports } from '../../api/protocol/report.js';
import { sameJson } from '../../base/json.js';
import { TokenBucket } from '../../base/token-bucket.js';
import type { KubeApi } from '../../kube/api.js';
import { withTimeout } from '../../runtime/timeout.js';
import { Trigger } from '../../runtime/trigger.js';
import type { AgentWorkReport } from '../apply/results.js';
import type { CronRuns } from '../live/cron-runs.js';
import type { AgentOptions } from '../options.js';
import type { ReconcileResult } from '../reconcile-result.js';
import { hasFailed } from '../report/changes.js';
import type { Redactor } from '../sealed/redactor.js';
import { MINUTE } from './cause.js';
import { Diagnosis, FIRST_GAP_MS, isUnexplained, mayBeRestarting } from './diagnosis.js';
import { type Finding, Lookup, type WorkloadRef } from './lookup.js';
import { RunDiagnosis } from './run-diagnosis.js';

const MOST_LOOKUPS = 3;
const MOST_LOOKUPS_ONCE = 8;
const LOOKUP_TIMEOUT_MS = 2 * MINUTE;
/** Twenty requests a second, after a burst of 200. */
const REQUEST_GAP_MS = 50;
const BURST_MS = 200 * REQUEST_GAP_MS;

type Pass = Pick<ReconcileResult, 'works' | 'workloads' | 'generations' | 'cronRuns' | 'redactors'>;

interface Case {
  readonly key: ResourceKey;
  readonly diagnosis: Diagnosis | RunDiagnosis;
  report: AgentWorkReport;
  /** When `report` has to be worked out again, even if no pass brings news. */
  staleAt: number;
  isLooking: boolean;
}

interface WorkloadCase extends Case {
  /** The Work, or for a Job the share, whose Work changes as it goes. */
  readonly version: string;
  readonly diagnosis: Diagnosis;
  readonly ref: WorkloadRef;
}

/** Outlives the versions of its CronJob, since only a run can show that a change is the fix. */
interface CronCase extends Case {
  readonly diagnosis: RunDiagnosis;
}

type AnyCase = WorkloadCase | CronCase;

const versionOf = ({ work, share }: WorkReport): string => share?.id ?? work;

/** A CronJob's cause outlives its Work, and with it the knowledge of what was sealed. */
function redacted(finding: Finding, redactor: Redactor | undefined): Finding {
  if (!redactor) return finding;
  return {
    ...finding,
    causes: finding.causes.map((each) => ({ ...each, message: redactor.foreignText(each.message) })),
  };
}

/** Whether the workload was healthy in the pass before, and has neither a new spec nor other nodes to run on. */
function hasJustFailed(key: ResourceKey, previous: Pass, pass: Pass): boolean {
  const [before, live] = [previous.works.get(key), pass.works.get(key)];
  if (!live || !hasFailed(before, live) || previous.generations?.get(key) !== pass.generations?.get(key)) return false;
  return before?.status?.desiredNumberScheduled === live.status?.desiredNumberScheduled;
}

/**
 * Finds out why workloads are not healthy, in a loop of its own, and adds that to their reports. It sends no request
 * while all are healthy, and neither a pass nor a report ever waits for it.
 */
export class CauseFinder {
  readonly #cases = new Map<ResourceKey, AnyCase>();
  readonly #requests = new TokenBucket(REQUEST_GAP_MS, BURST_MS);
  readonly #wakeUp: Trigger;
  /** What the status branch showed at the start, for the Works that no pass has shown as applied since. */
  #shown: Map<ResourceKey, WorkReport> | undefined;
  #pass: Pass = { works: new Map() };
  #lookups = 0;
  #isFailing = false;

  constructor(
    private readonly kube: Pick<KubeApi, 'get' | 'list'>,
    private readonly options: Pick<AgentOptions, 'clock' | 'logger'>,
  ) {
    this.#wakeUp = new Trigger(options.clock);
  }

  get isRestored(): boolean {
    return this.#shown !== undefined;
  }

  /** Continues from the status branch. Nothing is looked up before this call. */
  restore(shown: WorkReports | undefined): void {
    this.#shown = new Map(
      /* mutant: shown-causes */ [...(shown ?? [])].filter(([, each]) => each.health !== 'Healthy' || isAboutRun(each)),
    );
    this.observe(this.#pass);
  }

  /** Call with the result of every reconcile pass. */
  observe(pass: Pass): void {
    const previous = this.#pass;
    this.#pass = pass;
    if (!this.#shown) return;
    const now = this.options.clock.elapsed();
    this.#observeCases(pass, now);
    for (const [key, ref] of pass.workloads ?? []) if (!this.#cases.has(key)) this.#open(key, ref, previous, now);
    for (const [key, runs] of pass.cronRuns ?? []) this.#observeRuns(key, runs, now);
    this.#refresh();
    if (this.#cases.size > 0) this.#wakeUp.fire();
  }

  #observeCases(pass: Pass, now: number): void {
    for (const [key, known] of this.#cases) {
      if (!('ref' in known)) {
        if (!pass.cronRuns?.has(key)) this.#cases.delete(key);
        continue;
      }
      const [live, ref] = [pass.works.get(key), pass.workloads?.get(key) ?? known.ref];
      const isReplaced = !live?.share && ref.uid !== undefined && ref.uid !== known.ref.uid;
      if (!live || versionOf(live) !== known.version || isReplaced) this.#cases.delete(key);
      else known.diagnosis.observe(live, now);
    }
  }

  #observeRuns(key: ResourceKey, runs: CronRuns, now: number): void {
    const live = this.#pass.works.get(key);
    if (!live) return void this.#cases.delete(key);
    const known = this.#cases.get(key)?.diagnosis;
    if (known instanceof RunDiagnosis) return known.observe(live, runs);
    if (!live.applied) return;
    const diagnosis = new RunDiagnosis(this.options.clock, live, this.#shown?.get(key));
    this.#shown?.delete(key);
    diagnosis.observe(live, runs);
    this.#cases.set(key, { key, diagnosis, report: live, staleAt: now, isLooking: false });
  }

  /** The Works of the last pass, with the causes that are known by now. */
  get works(): ReconcileResult['works'] {
    if (this.#cases.size === 0) return this.#pass.works;
    const works = new Map(this.#pass.works);
    for (const [key, { report }] of this.#cases)
      works.set(key, this.#pass.redactors?.get(key)?.report(report) ?? report);
    return works;
  }

  /** Looks until the signal aborts, and calls `onChange` whenever `works` has changed. Never rejects. */
  async run(signal: AbortSignal, onChange: () => void): Promise<void> {
    const { clock } = this.options;
    const pace = async (): Promise<void> => {
      // Each request books its own moment, so that the lookups take turns.
      const now = clock.elapsed();
      const sendAt = Math.max(now, Math.ceil(this.#requests.nextTokenAt(now)));
      this.#requests.take(sendAt);
      if (sendAt > now) await clock.sleep(sendAt - now, signal);
    };
    while (!signal.aborted) {
      const now = clock.elapsed();
      if (this.#refresh(({ staleAt }) => staleAt <= now)) onChange();
      for (const due of this.#dueBy(now).slice(0, MOST_LOOKUPS - this.#lookups))
        void this.#look(due, pace, signal).then(() => this.#wakeUp.fire());
      let nextAt = Infinity;
      for (const { diagnosis, isLooking, staleAt } of this.#cases.values()) {
        const canLook = !isLooking && this.#lookups < MOST_LOOKUPS;
        nextAt = Math.min(nextAt, staleAt, canLook ? diagnosis.lookAt : Infinity);
      }
      await this.#wakeUp.wait(Math.min(Math.max(1, nextAt - now), 60 * MINUTE), signal);
    }
  }

  /** For `--once`: looks at each workload that needs it, for at most `timeoutMs` in all. */
  async lookOnce(timeoutMs: number, signal: AbortSignal): Promise<void> {
    const due = this.#dueBy(this.options.clock.elapsed() + FIRST_GAP_MS);
    const unpaced = (): Promise<void> => Promise.resolve();
    const lookAtAll = (limit: AbortSignal): Promise<unknown> =>
      pMap(due, (each) => (limit.aborted ? undefined : this.#look(each, unpaced, limit)), {
        concurrency: MOST_LOOKUPS_ONCE,
      });
    if (due.length > 0) await withTimeout(timeoutMs, this.options.clock, lookAtAll, signal);
    for (const { diagnosis } of due) if (diagnosis instanceof Diagnosis) diagnosis.dropUnconfirmed();
    this.#refresh();
  }

  #open(key: ResourceKey, ref: WorkloadRef, previous: Pass, now: number): void {
    const live = this.#pass.works.get(key);
    if (!live?.applied) return;
    const earlier = this.#shown?.get(key);
    const shown = earlier && versionOf(earlier) === versionOf(live) ? earlier : undefined;
    const isInDoubt = live.health === 'Healthy' && shown !== undefined && mayBeRestarting(shown);
    // A failed Job that is being deleted has another reason until it is gone, and then needs the one that was shown.
    if (!live.share || isUnexplained(live)) this.#shown?.delete(key);
    if (!isUnexplained(live) && !isInDoubt) return;
    const diagnosis = new Diagnosis(live, { isFailure: hasJustFailed(key, previous, this.#pass), shown }, now);
    this.#cases.set(key, {
      key,
      version: versionOf(live),
      diagnosis,
      ref,
      report: live,
      staleAt: now,
      isLooking: false,
    });
  }

  /** Brings the cases' reports up to date, and returns whether any has changed. */
  #refresh(isStale: (known: Case) => boolean = () => true): boolean {
    const now = this.options.clock.elapsed();
    let hasChanged = false;
    for (const [key, known] of this.#cases) {
      if (!isStale(known)) continue;
      const report = known.diagnosis.report(now);
      hasChanged ||= !sameJson(known.report, report);
      [known.report, known.staleAt] = [report, known.diagnosis.changesAt(now)];
      if (known.diagnosis.isOver(now)) this.#cases.delete(key);
    }
    return hasChanged;
  }

  #dueBy(time: number): AnyCase[] {
    return [...this.#cases.values()]
      .filter(({ diagnosis, isLooking }) => !isLooking && diagnosis.lookAt <= time)
      .sort(({ diagnosis: a }, { diagnosis: b }) => Number(b.isUrgent) - Number(a.isUrgent) || a.lookAt - b.lookAt);
  }

  async #look(known: AnyCase, pace: () => Promise<void>, signal: AbortSignal): Promise<void> {
    const { kube, options } = this;
    const { clock, logger } = options;
    const { diagnosis, report } = known;
    const ref = 'ref' in known ? known.ref : known.diagnosis.beginLookup();
    const redactor = this.#pass.redactors?.get(known.key);
    known.isLooking = true;
    this.#lookups++;
    try {
      const lookUp = (limit: AbortSignal): Promise<Finding | undefined> =>
        new Lookup({ kube, pace, signal: limit, now: () => clock.now() }, ref, diagnosis.leads).run();
      const finding = await withTimeout(LOOKUP_TIMEOUT_MS, clock, lookUp, signal);
      diagnosis.noteFinding(finding && redacted(finding, redactor), report, clock.elapsed(), clock.now());
      this.#isFailing = false;
    } catch (err) {
      if (!this.#isFailing && !signal.aborted)
        logger.warn({ err }, 'Cannot find out why a workload is not healthy. Retrying');
      this.#isFailing = true;
      diagnosis.noteFailedLookup(clock.elapsed());
    } finally {
      [known.isLooking, known.staleAt] = [false, -Infinity];
      this.#lookups--;
    }
  }
}
