import { identityOf } from '../../api/kubernetes/identity.js';
import { isAboutRun } from '../../api/protocol/health-state.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { JOBS } from '../../kube/builtin-types.js';
import type { Clock } from '../../runtime/clock.js';
import type { AgentWorkReport } from '../apply/results.js';
import type { CronRun, CronRuns } from '../live/cron-runs.js';
import { type Cause, SECOND, sentences, timeAt } from './cause.js';
import type { Finding, Leads, WorkloadRef } from './lookup.js';
import { SteadyCause } from './steady-cause.js';

/** Most runs have a ready pod by then, and so cost no request. */
const START_MS = 15 * SECOND;
const GAP_MS = 30 * SECOND;
/** A run with these causes is on its way to failing, which is no news while the last one is shown as failed. */
const RETRYING: readonly Cause['reason'][] = ['CrashLoopBackOff', 'ContainerFailed', 'OOMKilled', 'ProbeFailed'];

interface Notice {
  readonly reason: 'LastRunFailed' | 'LastRunStuck';
  readonly message: string;
  /** A success from this time on ends the notice. In ms since 1970. */
  readonly since: number;
}

/**
 * Why the last run of a CronJob that the cluster fires has failed or is stuck. The report stays `Healthy`, so that no
 * decision of the hub depends on a run, and keeps its text from one run to the next until one succeeds.
 */
export class RunDiagnosis {
  readonly leads: Leads = {};
  #live: AgentWorkReport;
  #notice: Notice | undefined;
  /** The last failed run, unless one has succeeded since. */
  #failed: CronRun | undefined;
  #examinedUid: string | undefined;
  #active: readonly CronRun[] = [];
  /** For each active run, by UID: from when it is worth a lookup. */
  #suspectAt = new Map<string, number>();
  #nextAt = 0;
  #lookingAt: CronRun | undefined;
  /** The pods may be gone when their Job fails. */
  #lastTrouble: { readonly uid: string; readonly cause: Cause } | undefined;
  #cause = new SteadyCause();

  constructor(
    private readonly clock: Pick<Clock, 'now' | 'elapsed'>,
    live: AgentWorkReport,
    shown: WorkReport | undefined,
  ) {
    this.#live = live;
    if (shown?.message !== undefined && isAboutRun(shown)) {
      const since = Math.max(1, timeAt(live.status, 'lastScheduleTime'));
      this.#notice = { reason: shown.reason as Notice['reason'], message: shown.message, since };
    }
  }

  get lookAt(): number {
    if (this.isUrgent) return this.#nextAt;
    const run = this.#suspect;
    return run ? Math.max(this.#nextAt, this.#suspectAt.get(run.uid) ?? 0) : Infinity;
  }

  get isUrgent(): boolean {
    return this.#failed !== undefined && this.#failed.uid !== this.#examinedUid;
  }

  changesAt(): number {
    return Infinity;
  }

  isOver(): boolean {
    return !this.#notice && !this.#failed && this.#active.length === 0;
  }

  observe(live: AgentWorkReport, runs: CronRuns): void {
    this.#live = live;
    const succeededAt = Math.max(runs.succeededAt, timeAt(live.status, 'lastSuccessfulTime'));
    const failed = (runs.lastFailed?.endedAt ?? 0) > succeededAt ? runs.lastFailed : undefined;
    if (failed && failed.uid !== this.#failed?.uid) this.#nextAt = 0;
    this.#failed = failed;
    // A run that later ones have overtaken is history. The last scheduled one may still be holding up the next.
    const currentFrom = Math.min(succeededAt, timeAt(live.status, 'lastScheduleTime') || Infinity);
    this.#active = runs.active.filter(({ createdAt }) => createdAt >= currentFrom);
    const notice = this.#notice;
    const isStillStuck = this.#isStuck && this.#active.some(({ createdAt }) => createdAt <= succeededAt);
    if (notice && !failed && !isStillStuck && succeededAt >= notice.since)
      [this.#notice, this.#cause] = [undefined, new SteadyCause()];
    this.#suspectAt = new Map(this.#active.map((run) => [run.uid, this.#suspectTimeOf(run)]));
  }

  /** The Job to look at now. */
  beginLookup(): WorkloadRef {
    const run = (this.#lookingAt = this.isUrgent ? this.#failed : this.#suspect);
    return {
      address: { type: JOBS, namespace: run && identityOf(run.owner).namespace, name: run?.name ?? '' },
      uid: run?.uid,
    };
  }

  noteFinding(finding: Finding | undefined): void {
    const run = this.#lookingAt;
    if (!run) return;
    const cause = finding?.causes.find(({ reason }) => reason !== 'PodsStuck');
    if (cause) this.#lastTrouble = { uid: run.uid, cause };
    if (run.failure === undefined) this.#noteActive(run, finding?.causes ?? []);
    else {
      this.#examinedUid = run.uid;
      this.#noteFailed(run, finding?.missingRight);
    }
    this.#nextAt = this.isUrgent ? 0 : this.clock.elapsed() + GAP_MS;
  }

  noteFailedLookup(): void {
    if (this.#lookingAt?.failure !== undefined) this.#noteFailed(this.#lookingAt);
    this.#nextAt = this.clock.elapsed() + GAP_MS;
  }

  report(): AgentWorkReport {
    const [live, notice] = [this.#live, this.#notice];
    const isFine = live.applied && live.health === 'Healthy' && live.reason === undefined;
    return notice && isFine ? { ...live, reason: notice.reason, message: notice.message } : live;
  }

  get #isStuck(): boolean {
    return this.#notice?.reason === 'LastRunStuck';
  }

  get #suspect(): CronRun | undefined {
    return this.#active.find(({ isWaiting }) => isWaiting) ?? (this.#isStuck ? this.#active[0] : undefined);
  }

  #suspectTimeOf({ uid, isWaiting, createdAt }: CronRun): number {
    const [known, now] = [this.#suspectAt.get(uid), this.clock.elapsed()];
    if (!isWaiting && !this.#isStuck) return Infinity;
    if (known === undefined) return now + START_MS - Math.max(0, this.clock.now() - createdAt);
    return Math.min(known, now + START_MS);
  }

  #noteFailed(run: CronRun, missingRight?: string): void {
    if (run.uid !== this.#failed?.uid) return;
    const cause = this.#lastTrouble?.uid === run.uid ? this.#lastTrouble.cause.message : undefined;
    const hint = missingRight && `To see why, allow the agent to ${missingRight} in this namespace`;
    const message = withoutRunName(sentences('The last run failed', run.failure, cause ?? hint), run);
    const shown = this.#notice?.message;
    this.#notice = {
      reason: 'LastRunFailed',
      message: shown?.startsWith(message) ? shown : message,
      since: run.endedAt ?? 0,
    };
  }

  #noteActive(run: CronRun, causes: readonly Cause[]): void {
    const latest = this.#active.find(({ uid }) => uid === run.uid);
    if (!latest) return;
    this.#cause.update(causes, this.clock.elapsed(), this.clock.now());
    const [cause, shown] = [this.#cause.current, this.#notice];
    if (!cause) {
      if (this.#isStuck && !latest.isWaiting) {
        // The failure before this run, if there was one, is the last result again.
        [this.#notice, this.#examinedUid] = [undefined, undefined];
        if (this.#failed) this.#noteFailed(this.#failed);
      }
      return;
    }
    const text = withoutRunName(cause.message, run);
    if (shown?.message.includes(text) || (shown && !this.#isStuck && RETRYING.includes(cause.reason))) return;
    this.#notice = { reason: 'LastRunStuck', message: `The last run got stuck. ${text}`, since: run.createdAt };
  }
}

/** A webhook's refusal may name the Job or its pod. Scheduled Jobs end in the minutes since 1970. */
function withoutRunName(text: string, { name }: CronRun): string {
  const base = /^(.+-)\d{8,}$/.exec(name)?.[1];
  const pattern = new RegExp(String.raw`${name.replaceAll('.', '\\.')}(?:-\d+(?=-))?(?:-(?:\w{5}\b|\*)?)?`, 'g');
  return base ? text.replace(pattern, `${base}*`) : text;
}
