import { messageOf } from '../../api/diagnostics.js';
import type { HeartbeatSettings } from '../../api/protocol/heartbeat-period.js';
import type { Report } from '../../api/protocol/report.js';
import type { KubeApi } from '../../kube/api.js';
import { type PollOptions, poll } from '../../runtime/poll.js';
import { Trigger } from '../../runtime/trigger.js';
import { VERSION } from '../../runtime/version.js';
import { workRef } from '../../state/refs.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import { AcceptedStamp, formatPosition } from '../acceptance.js';
import type { WorkRefusal, WorkFeed } from '../desired/work-feed.js';
import { Inventory } from '../inventory.js';
import type { AgentOptions } from '../options.js';
import { type ReconcileResult, failuresIn, isSettling } from '../reconcile-result.js';
import { Reconciler } from '../reconciler.js';
import { Records } from '../records.js';
import { CapacityMonitor } from '../report/capacity/monitor.js';
import { StatusPublisher, refsOf } from '../report/publisher.js';
import { ReportSchedule } from '../report/schedule.js';
import { Superseded } from './lease.js';

/** Between passes, so that a burst of watch events becomes few. The first after a rest does not wait. */
const PASS_GAP_MS = 25;
/** Lets a burst of passes become one report. */
const DEBOUNCE_MS = 250;
/** Reports are a poll interval apart, but no more than this. */
const LONGEST_REPORT_GAP_MS = 10_000;
/** At start, the saved commit waits this long for the remote to show a newer one. */
const FIRST_POLL_WAIT_MS = 3000;
/** Until a commit says otherwise. */
const DEFAULT_HEARTBEAT: HeartbeatSettings = { heartbeatSeconds: 60 };
const DEFAULT_PATIENCE_MS = 15_000;
/** A single run stops following a Job whose counts keep changing after this many. */
const REPORTS_PER_RUN = 4;

export interface LeaderParts {
  /** Refuses writes once the Lease is lost. */
  readonly kube: KubeApi;
  readonly assertHeld: () => void;
  readonly confirmLease: () => Promise<unknown>;
  readonly feed: WorkFeed;
  readonly options: AgentOptions;
}

export function describeMissingBranch({ remote, cluster }: AgentOptions): string {
  return `${remote.url} has no ${workRef(cluster)}. Check that the hub has run and that a Cluster is named ${cluster}.`;
}

/** An agent's work while it holds the Lease. Nothing that it read from the cluster outlives that. */
export class Leader {
  readonly reconciler: Reconciler;
  readonly #options: AgentOptions;
  readonly #publisher: StatusPublisher;
  readonly #capacity: CapacityMonitor;
  readonly #news: Trigger;
  readonly #turns: ReportSchedule;
  #enforced: WorkSnapshot | undefined;
  #refusal: WorkRefusal | undefined;
  #findings: ReconcileResult | undefined;
  #branchMissing = false;

  private constructor(
    private readonly parts: LeaderParts,
    private readonly accepted: AcceptedStamp,
    private readonly inventory: Inventory,
  ) {
    this.#options = parts.options;
    this.reconciler = new Reconciler(parts.kube, inventory, parts.options);
    this.#publisher = new StatusPublisher(parts.options, this.reconciler.slots, parts.assertHeld);
    this.#capacity = new CapacityMonitor({ ...parts, published: (signal) => this.#publisher.status(signal) });
    this.#news = new Trigger(parts.options.clock);
    this.#turns = new ReportSchedule(parts.options.cluster, parts.options.clock);
  }

  static async begin(parts: LeaderParts): Promise<Leader> {
    const records = new Records(parts.kube, parts.options.namespace, parts.confirmLease);
    const [accepted, inventory] = await Promise.all([AcceptedStamp.load(records), Inventory.load(records)]);
    const term = new Leader(parts, accepted, inventory);
    const saved = await parts.feed.restore(accepted.stamp);
    if (saved) await term.#accept(saved);
    return term;
  }

  get progress(): {
    readonly stamp?: WorkSnapshot['stamp'];
    readonly refusal?: WorkRefusal;
    readonly findings?: ReconcileResult;
  } {
    return { stamp: this.#enforced?.stamp, refusal: this.#refusal, findings: this.#findings };
  }

  /** Fetches, reconciles and reports, each at its own pace, so that a slow link holds up no repair. */
  async serve(signal: AbortSignal, onSuperseded: (error: Superseded) => void): Promise<void> {
    const { clock, logger, intervalMs, alarm } = this.#options;
    const loop = (
      what: string,
      everyMs: number,
      step: () => Promise<number | void>,
      more: Pick<PollOptions, 'trigger' | 'longestRetryMs'> = {},
    ): Promise<void> => {
      const onError = (error: unknown, retryInMs: number): void =>
        error instanceof Superseded ? onSuperseded(error) : logger.warn({ retryInMs }, `${what}: ${messageOf(error)}`);
      return poll(step, { intervalMs: everyMs, clock, signal, onError, ...more });
    };

    const polled = new Trigger(clock);
    const reconcile = async (): Promise<number> => {
      const findings = await this.reconciler.pass(signal);
      if (findings) {
        this.#findings = findings;
        this.#news.fire();
      }
      const endedAt = clock.elapsed();
      await this.reconciler.idle(signal);
      return endedAt + PASS_GAP_MS - clock.elapsed();
    };
    await Promise.all([
      loop('Cannot read the work branch', intervalMs, () => this.#receive(signal).finally(() => polled.fire()), {
        trigger: alarm,
      }),
      polled.wait(FIRST_POLL_WAIT_MS, signal).then(() => loop('Cannot reconcile', 500, reconcile)),
      // A hub that starts just after an outage cannot know of it, and expects the next heartbeat in time.
      loop('Cannot report', Math.min(intervalMs, LONGEST_REPORT_GAP_MS), () => this.#publishStep(signal), {
        longestRetryMs: () => this.#heartbeat.heartbeatSeconds * 1000,
      }),
      loop('Cannot measure capacity', intervalMs, () => this.#capacity.measureIfDue(signal, () => this.#news.fire())),
    ]);
  }

  /** Does each thing once, and gives what failed. */
  async once(signal: AbortSignal): Promise<string[]> {
    const failures: string[] = [];
    const attempt = (what: string, step: Promise<unknown>): Promise<unknown> =>
      step.catch((error: unknown) => {
        if (signal.aborted || error instanceof Superseded) throw error;
        failures.push(`${what}: ${messageOf(error)}`);
      });

    await attempt('Cannot read the work branch', this.#receive(signal));
    if (this.#branchMissing) failures.push(describeMissingBranch(this.#options));
    if (this.#refusal) failures.push(`Refused work commit ${this.#refusal.commit}: ${this.#refusal.message}`);
    if (!this.#enforced && !this.#refusal) return failures;
    if ([...(this.#enforced?.works.values() ?? [])].some(({ work }) => work.share)) {
      await attempt('Cannot read the status branch', this.#publisher.readShares(signal));
    }
    let findings = await this.#converge(signal);
    const publish = async (): Promise<void> => {
      // A claim or an outcome that has landed lets its Job take the next step.
      for (let round = 1; ; round++) {
        const report = await this.#capacity.addTo(this.#report(findings), signal);
        await this.#publisher.report(report, findings.shares, signal);
        if (!this.reconciler.hasShareNews || round === REPORTS_PER_RUN) break;
        findings = await this.#converge(signal);
      }
      await this.#publisher.heartbeat(signal);
    };
    if (!findings.provisional) await attempt('Cannot report', publish());
    return [...failures, ...failuresIn(findings), ...(findings.inventoryError ? [findings.inventoryError] : [])];
  }

  /** Passes go on while they get somewhere, or while the cluster is about to finish something that they wait for. */
  async #converge(signal: AbortSignal): Promise<ReconcileResult> {
    const { clock, patienceMs = DEFAULT_PATIENCE_MS } = this.#options;
    const deadline = clock.elapsed() + 20 * patienceMs;
    let progressAt = clock.elapsed();
    for (;;) {
      const before = this.reconciler.progress;
      const findings = await this.reconciler.pass(signal);
      signal.throwIfAborted();
      if (!findings) continue;
      const progressed = this.reconciler.progress > before;
      if (progressed) progressAt = clock.elapsed();
      const worthAnother = progressed
        ? findings.deletions.length > 0 || failuresIn(findings).length > 0 || isSettling(findings)
        : isSettling(findings) && clock.elapsed() < progressAt + patienceMs;
      if (!worthAnother || clock.elapsed() > deadline) return findings;
      await clock.sleep(DEBOUNCE_MS, signal);
      this.reconciler.retryNow();
    }
  }

  async #receive(signal: AbortSignal): Promise<void> {
    const { remote, cluster, logger } = this.#options;
    const refs = await remote.listRefs(refsOf(cluster), signal);
    const tip = refs.get(workRef(cluster));
    if (tip === undefined && !this.#branchMissing) logger.warn(describeMissingBranch(this.#options));
    this.#branchMissing = tip === undefined;
    if (this.#publisher.compare(refs)) this.#news.fire();
    if (tip !== undefined && tip === this.#refusal?.commit && this.parts.feed.stillRefuses(this.#refusal)) return;

    const isNew = tip !== undefined && tip !== this.#enforced?.commit;
    const offer = isNew ? await this.parts.feed.read(tip, this.accepted.stamp, signal) : undefined;
    if (offer && 'stamp' in offer) await this.#accept(offer, await this.#mayHaveForgotten(offer, signal));
    const refusal =
      offer && 'reason' in offer
        ? { ...offer, proof: offer.reason === 'Stale' ? this.accepted.proof : undefined }
        : undefined;
    if (refusal) logger.warn({ commit: tip, reason: refusal.reason }, `Refused the work commit: ${refusal.message}`);
    if (refusal) this.#options.onEvent?.({ reason: 'WorkRefused', message: `Refused ${tip}: ${refusal.message}` });
    if (refusal !== this.#refusal) this.#news.fire();
    this.#refusal = refusal;
  }

  /** Whether a commit may leave objects out only because a restore from backup has made the hub forget them. */
  async #mayHaveForgotten(snapshot: WorkSnapshot, signal: AbortSignal): Promise<boolean> {
    const { stamp } = this.accepted;
    const dropsAny = this.inventory.keys().some((key) => !snapshot.works.has(key));
    return stamp !== undefined && dropsAny && (await this.parts.feed.divergesFrom(snapshot, stamp, signal));
  }

  /** Has the objects that a commit leaves out let go. Those that an earlier one dropped are still deleted. */
  #spareUnlisted({ works }: WorkSnapshot): void {
    for (const key of this.inventory.keys())
      if (!works.has(key) && !this.inventory.get(key)?.dropped) this.inventory.update(key, { preserve: true });
  }

  async #accept(snapshot: WorkSnapshot, deletesNothing = false): Promise<void> {
    const { commit, stamp, works } = snapshot;
    if (deletesNothing) {
      this.#options.logger.warn({ commit }, 'The work branch was set back. What it no longer lists is let go');
      this.#spareUnlisted(snapshot);
      await this.inventory.flush();
    }
    // Saved first: a crash in between then leaves a saved commit that may still be enforced.
    await this.parts.feed.save(snapshot);
    await this.accepted.advance(stamp, this.parts.feed.proofOf(snapshot));
    // A pass over the old commit has gone on meanwhile, and may yet put its own terms back before it stops.
    const spare = deletesNothing ? (): void => this.#spareUnlisted(snapshot) : undefined;
    spare?.();
    this.#enforced = snapshot;
    this.reconciler.want(snapshot, spare);
    this.#options.logger.info({ commit, decision: formatPosition(stamp), works: works.size }, 'Accepted a work commit');
  }

  get #heartbeat(): HeartbeatSettings {
    return this.#enforced?.settings ?? DEFAULT_HEARTBEAT;
  }

  /** The heartbeat follows the report, so that it never vouches for a status branch that we failed to update. */
  async #publishStep(signal: AbortSignal): Promise<number> {
    const { clock, intervalMs } = this.#options;
    const turns = this.#turns;
    turns.configure(this.#heartbeat);

    const beatIfDue = async (): Promise<void> => {
      if (!turns.isHeartbeatDue || !(this.#enforced ?? this.#refusal)) return;
      const startedAt = clock.elapsed();
      if (await this.#publisher.heartbeat(signal)) turns.heartbeatPushed(startedAt);
    };

    // Findings from before the first commit would wipe a status branch that is still true.
    const findings = this.#findings?.stamp || (this.#refusal && !this.#enforced) ? this.#findings : undefined;
    if (findings?.provisional) {
      await this.#publisher.readShares(signal);
      await this.#news.wait(intervalMs, signal);
      return PASS_GAP_MS;
    }
    const report = findings && (await this.#capacity.addTo(this.#report(findings), signal, beatIfDue));
    const pushed = report && (await this.#publisher.report(report, findings.shares, signal, turns));
    await beatIfDue();
    const restMs = turns.msUntilNext() > 0 ? turns.msUntilNext() : intervalMs;
    if (pushed) return Math.min(restMs, intervalMs, LONGEST_REPORT_GAP_MS);
    await this.#news.wait(restMs, signal);
    return Math.min(DEBOUNCE_MS, Math.max(0, turns.msUntilNext()) || DEBOUNCE_MS);
  }

  #report({ stamp, status, works, deletions }: ReconcileResult): Report {
    const { cluster } = this.#options;
    // The stamp belongs with the findings. Only with no commit to enforce does the cluster's record stand in for it.
    const accepted = stamp ?? this.accepted.stamp;
    const started = this.inventory.started.report(accepted?.fleetId);
    return { cluster, agentVersion: VERSION, accepted, refusal: this.#refusal, status, works, deletions, ...started };
  }
}
