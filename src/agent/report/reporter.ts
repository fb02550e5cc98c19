import { ALL_AGENT_FEATURES } from '../../api/protocol/agent-features.js';
import { blockageCondition } from '../../api/protocol/blockage.js';
import { GATEWAY_HEARTBEAT_SECONDS, type HeartbeatSettings } from '../../api/protocol/heartbeat-period.js';
import type { Report, WorkReports } from '../../api/protocol/report.js';
import type { ClusterTips, GatewayPoll } from '../../git/gateway-link.js';
import type { KubeApi } from '../../kube/api.js';
import { Trigger } from '../../runtime/trigger.js';
import { VERSION } from '../../runtime/version.js';
import { CauseFinder } from '../causes/finder.js';
import type { CommitAcceptor } from '../desired/commit-acceptor.js';
import { isOutage } from '../gateway/timing.js';
import { WaitingJobs } from '../gateway/waiting-jobs.js';
import type { Inventory } from '../inventory.js';
import type { AgentOptions } from '../options.js';
import { isWaiting, withCausesOfWaits } from '../ordering/wait-reports.js';
import type { ReconcileResult } from '../reconcile-result.js';
import { CapacityMonitor } from './capacity/monitor.js';
import { ReportPacer } from './pacer.js';
import type { StatusPublisher } from './publisher.js';
import { ReportSchedule } from './schedule.js';

/** The wait between a new result and its report, so that a burst of passes leads to one push. */
const DEBOUNCE_MS = 250;
/**
 * A shorter wait for the first report after the status branch has been read, because new Jobs cannot start until that
 * report is pushed.
 */
const FIRST_JOB_REPORT_MS = 25;
/** After pushing a report, the agent pauses for one poll interval, but never for longer than this. */
const LONGEST_REPORT_GAP_MS = 10_000;
/** That pause through a gateway, which keeps a cluster within the gateway's rate limit. */
const GATEWAY_REPORT_GAP_MS = 500;
/** Through a gateway no heartbeat wakes the report loop, so it looks at least this often. */
const GATEWAY_IDLE_MS = 60_000;
/** How long `--once` looks for causes before it reports. */
const ONCE_LOOKUP_MS = 5000;
/** Used until a work commit brings the hub's settings. */
const DEFAULT_HEARTBEAT: HeartbeatSettings = { heartbeatSeconds: 60 };
const DEFAULT_GATEWAY_HEARTBEAT: HeartbeatSettings = { heartbeatSeconds: GATEWAY_HEARTBEAT_SECONDS };

interface StatusReporterParts {
  readonly kube: KubeApi;
  readonly options: AgentOptions;
  readonly commits: Pick<CommitAcceptor, 'enforced' | 'refusal' | 'acceptedStamp' | 'hasSeenCommit'>;
  readonly inventory: Inventory;
  readonly publisher: StatusPublisher;
  /** Names the webhook, policy or quota that blocks the agent's Lease or ConfigMaps, if one does. */
  readonly blockage?: () => string | undefined;
}

/** Turns reconcile results into reports, and decides when to push a report or a heartbeat. */
export class StatusReporter {
  lastResult: ReconcileResult | undefined;
  readonly #capacity: CapacityMonitor;
  readonly #causes: CauseFinder;
  readonly #schedule: ReportSchedule;
  readonly #pacer: ReportPacer;
  readonly #changed: Trigger;
  readonly #waitingJobs: WaitingJobs;
  #isHeartbeatRestored = false;
  #failure: 'Outage' | 'Other' | undefined;
  /** The last report in which an object waited for a dependency, which tells since when. */
  #lastWithWaits: WorkReports | undefined;

  constructor(private readonly parts: StatusReporterParts) {
    const { kube, options, publisher } = parts;
    this.#capacity = new CapacityMonitor({
      kube,
      options,
      published: async (signal) => (await publisher.published(signal))?.status,
    });
    this.#causes = new CauseFinder(kube, options);
    this.#schedule = new ReportSchedule(options.cluster, options.clock);
    this.#pacer = new ReportPacer(this.#schedule, options.clock);
    this.#changed = new Trigger(options.clock);
    this.#waitingJobs = new WaitingJobs(options.onEvent);
  }

  get heartbeatSettings(): HeartbeatSettings {
    const { commits, options } = this.parts;
    return commits.enforced?.settings ?? (options.remote.gateway ? DEFAULT_GATEWAY_HEARTBEAT : DEFAULT_HEARTBEAT);
  }

  /** How long the report loop pauses after it has pushed a report. */
  get gapMs(): number {
    const { intervalMs, remote } = this.parts.options;
    return Math.min(intervalMs, remote.gateway ? GATEWAY_REPORT_GAP_MS : LONGEST_REPORT_GAP_MS);
  }

  /**
   * What a poll of the gateway may tell the hub. As with a git host, an agent that cannot report sends no heartbeat. But
   * a report that only waits for the gateway or its git host is no fault of the cluster's.
   */
  heartbeatFor({ status }: ClusterTips): GatewayPoll['heartbeat'] {
    const { commits, publisher } = this.parts;
    if (!commits.hasSeenCommit && !commits.acceptedStamp) return undefined;
    if (this.#failure === 'Other') return undefined;
    const isLatest = status !== undefined && status === publisher.latestCommit;
    return { hasCurrentReport: /* mutant: current-report */ isLatest && this.#failure === undefined };
  }

  /** Hands the result of a pass to the report loop. */
  submit(result: ReconcileResult): void {
    this.lastResult = result;
    this.#causes.observe(result);
    this.#noteWorks();
  }

  /** Looks for the causes of unhealthy workloads until the signal aborts. */
  findCauses(signal: AbortSignal): Promise<void> {
    return this.#causes.run(signal, () => this.#noteWorks());
  }

  #noteWorks(): void {
    this.#pacer.observe({ works: this.#causes.works, generations: this.lastResult?.generations });
    this.wake();
  }

  /** Makes the report loop check whether the status branch is out of date. */
  wake(): void {
    this.#changed.fire();
  }

  /** One step of the capacity loop. Returns the time until the next measurement. */
  measureCapacityIfDue(signal: AbortSignal): Promise<number> {
    return this.#capacity.measureIfDue(signal, () => this.wake());
  }

  /**
   * Reads from the status branch which Jobs have already been started. The reconciler touches no Job until this has
   * succeeded.
   */
  readShares(signal: AbortSignal): Promise<void> {
    return this.parts.publisher.readShares(signal);
  }

  /** For `--once`: looks for causes, and updates the status branch. */
  async reportOnce(result: ReconcileResult, signal: AbortSignal): Promise<void> {
    this.#causes.observe(result);
    await this.#restoreCauses(signal);
    await this.#causes.lookOnce(ONCE_LOOKUP_MS, signal);
    await this.pushReport({ ...result, works: this.#causes.works }, signal);
  }

  /** For `--once`: adds the causes that this run or an earlier one has found, without looking for more. */
  async withKnownCauses(result: ReconcileResult, signal: AbortSignal): Promise<ReconcileResult> {
    this.#causes.observe(result);
    // If git is out of reach, the report that follows says so.
    await this.#restoreCauses(signal).catch(() => undefined);
    return { ...result, works: this.#causes.works };
  }

  async #restoreCauses(signal: AbortSignal): Promise<void> {
    if (!this.#causes.isRestored) this.#causes.restore((await this.parts.publisher.published(signal))?.works);
  }

  /**
   * Updates the status branch, and returns whether that took a push. With a `pacer` the report may have to wait, and
   * heartbeats keep going while capacity is measured.
   */
  async pushReport(result: ReconcileResult, signal: AbortSignal, pacer?: ReportPacer): Promise<boolean> {
    const whileWaiting = pacer && ((): Promise<void> => this.#pushHeartbeatIfDue(signal));
    const works = await this.#withCausesOfWaits(result.works, signal);
    const report = await this.#capacity.addTo(this.#reportOf({ ...result, works }), signal, whileWaiting);
    return this.parts.publisher.report(report, result.shares, signal, pacer);
  }

  async #withCausesOfWaits(works: ReconcileResult['works'], signal: AbortSignal): Promise<ReconcileResult['works']> {
    if (![...works.values()].some(isWaiting)) {
      this.#lastWithWaits = undefined;
      return works;
    }
    this.#lastWithWaits ??= (await this.parts.publisher.published(signal))?.works;
    return (this.#lastWithWaits = withCausesOfWaits(works, this.#lastWithWaits));
  }

  pushHeartbeat(signal: AbortSignal): Promise<boolean> {
    return this.parts.publisher.heartbeat(signal);
  }

  /**
   * One step of the report loop. Returns the time until the next step. The heartbeat comes after the report, and is
   * skipped if the report fails, because the hub takes a heartbeat to mean that the status branch is current.
   */
  async reportAndWait(signal: AbortSignal, afterReport?: () => void): Promise<number> {
    const { intervalMs, remote } = this.parts.options;
    const pacer = this.#pacer;
    let outcome;
    try {
      outcome = await this.#report(signal);
      this.#failure = undefined;
    } catch (error) {
      if (signal.aborted) throw error;
      this.#failure = isOutage(error) ? 'Outage' : 'Other';
      if (remote.gateway && this.lastResult) this.#waitingJobs.note(this.lastResult.works, error);
      throw error;
    } finally {
      afterReport?.();
    }
    if (outcome === 'Provisional') {
      await this.#changed.wait(intervalMs, signal);
      return FIRST_JOB_REPORT_MS;
    }
    const idleMs = pacer.msUntilNext() > 0 ? pacer.msUntilNext() : intervalMs;
    if (outcome === 'Pushed') return Math.min(idleMs, this.gapMs);
    await this.#changed.wait(this.#schedule.usesGateway ? Math.min(idleMs, GATEWAY_IDLE_MS) : idleMs, signal);
    return Math.min(DEBOUNCE_MS, Math.max(0, pacer.msUntilNext()) || DEBOUNCE_MS);
  }

  async #report(signal: AbortSignal): Promise<'Provisional' | 'Pushed' | 'NotPushed'> {
    this.#configureSchedule();
    if (!this.#causes.isRestored && this.#reportableResult()) await this.#restoreCauses(signal);
    const result = this.#reportableResult();
    if (result?.isProvisional) {
      await this.readShares(signal);
      return 'Provisional';
    }
    if (result) await this.#prepareSchedule(signal);
    const hasPushed = result && (await this.pushReport(result, signal, this.#pacer));
    await this.#pushHeartbeatIfDue(signal);
    return hasPushed ? 'Pushed' : 'NotPushed';
  }

  #configureSchedule(): void {
    this.#schedule.configure(this.heartbeatSettings, { usesGateway: this.parts.options.remote.gateway !== undefined });
  }

  /**
   * A result from before the first commit lists no Works, and would wipe a status branch that is still correct. Such a
   * result is reported only to tell the hub that its commit is refused.
   */
  #reportableResult(): ReconcileResult | undefined {
    const { refusal, enforced } = this.parts.commits;
    const result = this.lastResult;
    return result && (result.stamp || (refusal && !enforced)) ? { ...result, works: this.#causes.works } : undefined;
  }

  async #pushHeartbeatIfDue(signal: AbortSignal): Promise<void> {
    if (!this.parts.commits.hasSeenCommit) return;
    await this.#prepareSchedule(signal);
    if (!this.#schedule.isHeartbeatDue) return;
    const startedAt = this.parts.options.clock.elapsed();
    if (await this.pushHeartbeat(signal)) this.#schedule.heartbeatPushed(startedAt);
  }

  /**
   * Gives the schedule the current settings and, once, the time of the last heartbeat. Otherwise each restart
   * could cost a heartbeat.
   */
  async #prepareSchedule(signal: AbortSignal): Promise<void> {
    const { publisher, options } = this.parts;
    this.#configureSchedule();
    if (this.#isHeartbeatRestored) return;
    const time = await publisher.lastHeartbeatTime(signal);
    // That may have been the first request, which shows whether the repository is a gateway.
    if (options.remote.gateway) this.#configureSchedule();
    this.#isHeartbeatRestored = true;
    const ageMs = options.clock.now() - (time ?? Infinity);
    if (ageMs >= 0) this.#schedule.restoreHeartbeat(options.clock.elapsed() - ageMs);
  }

  #reportOf({ stamp, status, works, deletions, started, liveValues }: ReconcileResult): Report {
    const { options, commits, inventory } = this.parts;
    // A newer commit may have been accepted since the pass. The report must name the commit that the pass enforced.
    const accepted = stamp ?? commits.acceptedStamp;
    const blockage = this.parts.blockage?.();
    return {
      cluster: options.cluster,
      agentVersion: VERSION,
      features: ALL_AGENT_FEATURES,
      accepted,
      refusal: commits.refusal,
      move: options.repos?.trial,
      status: blockage === undefined ? status : { ...status, conditions: [blockageCondition(blockage)] },
      works,
      deletions,
      ...(liveValues && { liveValues }),
      ...(started ?? inventory.started.report(accepted?.fleetId)),
    };
  }
}
