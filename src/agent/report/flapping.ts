import { type ResourceKey, describeKey, identityOf } from '../../api/kubernetes/identity.js';
import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import type { WorkReason } from '../../api/protocol/reasons.js';
import type { WorkReport, WorkReports } from '../../api/protocol/report.js';
import type { WorkId } from '../../api/protocol/work.js';
import type { Clock } from '../../runtime/clock.js';
import { groupKindAt } from '../apply/stages.js';
import { hasFailed, workReasonOf } from './changes.js';

/** A Work is flapping once it has failed this often, with no stable time in between. */
const FAILURES_UNTIL_FLAPPING = 3;
const FLAPPING = 'Flapping' satisfies WorkReason;
const UNTIL_HEALTHY = 'without a failure.';
const NO_CAUSE = "Check its pods' readiness and restarts.";
const DISRUPTION_BUDGET = 'PodDisruptionBudget.policy';

export interface ObservedPass {
  readonly works: WorkReports;
  /** By Work, the `metadata.generation` of the live object. */
  readonly generations?: ReadonlyMap<ResourceKey, number>;
}

export interface FlapSettings {
  /** A Work stops flapping once its health has not changed for this long. */
  readonly stableMs: number;
  /** Show a flapping Work as `Unhealthy` while it is. Otherwise it is always `Unknown`, which takes no pushes. */
  readonly showsUnhealthy: boolean;
}

interface History {
  readonly work: WorkId;
  readonly failures: number;
  readonly changedAt: number;
  /** The message of its cause. This stays the same while the Work is flapping, since each change would cost a push. */
  readonly cause?: string;
}

/**
 * Keeps a Work whose health keeps changing from being reported as healthy. Each failure of a Work that is shown as
 * healthy needs a push, so only the good news is held back. The Work is shown as `Unknown` meanwhile: no Rollout or move
 * goes ahead on that, and unlike `Unhealthy` it does not count towards a failover.
 *
 * Waiting for the pods of a scale-up or of a new node is no failure, and neither is an apply that is pending.
 */
export class FlapDamper {
  /** Only Works that have failed recently. */
  readonly #histories = new Map<ResourceKey, History>();
  /** Works whose failure waits for a turn. The hub must learn of it even if it is over by then, to restart a soak. */
  readonly #unreported = new Map<ResourceKey, WorkId>();
  /** Works that are not healthy just now, for a reason that does not count as a failure. */
  readonly #excused = new Set<ResourceKey>();
  #previous: ObservedPass | undefined;

  constructor(
    private readonly clock: Pick<Clock, 'elapsed'>,
    private readonly settings: () => FlapSettings,
  ) {}

  /** Call with the result of every reconcile pass. */
  observe(pass: ObservedPass): void {
    const previous = this.#previous ?? pass;
    this.#previous = pass;
    this.#forgetStable();
    for (const [key, now] of pass.works) {
      const before = previous.works.get(key);
      if (now.share || before?.work !== now.work) continue;
      if ((before.health === 'Healthy') !== (now.health === 'Healthy'))
        this.#noteChange(key, before, now, pass.generations?.get(key) !== previous.generations?.get(key));
      if (isCauseReason(now.reason)) this.#noteCause(key, now);
    }
    for (const key of this.#excused)
      if ((pass.works.get(key)?.health ?? 'Healthy') === 'Healthy') this.#excused.delete(key);
  }

  /** Call when a Work has become healthy, or has stopped being so. `hasNewSpec` is true after a scale-up, for one. */
  #noteChange(key: ResourceKey, before: WorkReport, now: WorkReport, hasNewSpec: boolean): void {
    const isFailure = hasFailed(before, now);
    if (isFailure && (!now.applied || hasNewSpec || hasOtherNodes(before, now))) this.#excused.add(key);
    if (this.#excused.has(key)) return;
    const history = this.#historyOf(key, now);
    const failures = (history?.failures ?? 0) + Number(isFailure);
    if (failures > 0)
      this.#histories.set(key, { ...history, work: now.work, failures, changedAt: this.clock.elapsed() });
  }

  #noteCause(key: ResourceKey, report: WorkReport): void {
    const history = this.#historyOf(key, report);
    if (!history || (history.cause !== undefined && history.failures >= FAILURES_UNTIL_FLAPPING)) return;
    this.#histories.set(key, { ...history, cause: report.message });
  }

  /** Continues from the report that an earlier agent pushed. No change of health is known after that push. */
  restore(shown: WorkReports, changedAt: number): void {
    for (const [key, { work, reason, message }] of shown) {
      if (reason !== FLAPPING) continue;
      const cause = message?.split(`${UNTIL_HEALTHY} `)[1];
      const known = { work, changedAt, ...this.#histories.get(key), failures: FAILURES_UNTIL_FLAPPING };
      this.#histories.set(key, { ...known, cause: cause === NO_CAUSE ? undefined : cause });
    }
  }

  /** Remembers these failures until the next call. Pass none once a report has been pushed. */
  setUnreported(keys: readonly ResourceKey[], works?: WorkReports): void {
    this.#unreported.clear();
    for (const key of keys) this.#unreported.set(key, works?.get(key)?.work ?? '');
  }

  /** The Works as they are to be reported. */
  apply(works: WorkReports): WorkReports {
    this.#forgetStable();
    if (this.#histories.size + this.#unreported.size === 0) return works;
    return new Map(Array.from(works, ([key, report]) => [key, this.#damped(key, report)]));
  }

  /** The time until some Work may stop flapping, which needs a new report. */
  msUntilStable(): number {
    let changedAt = Infinity;
    for (const history of this.#histories.values())
      if (history.failures >= FAILURES_UNTIL_FLAPPING) changedAt = Math.min(changedAt, history.changedAt);
    return changedAt + this.settings().stableMs - this.clock.elapsed();
  }

  #damped(key: ResourceKey, report: WorkReport): WorkReport {
    const { stableMs, showsUnhealthy } = this.settings();
    const isHealthy = report.health === 'Healthy';
    const isFlapping = /* mutant: is-flapping */ this.#isFlapping(key, report);
    if (!isFlapping && !(isHealthy && this.#unreported.get(key) === report.work)) return report;
    const health = showsUnhealthy && !isHealthy ? report.health : 'Unknown';
    // An error says more than that the Work is flapping.
    if (workReasonOf(report) !== undefined || !report.applied) return { ...report, health };
    if (!isFlapping)
      return {
        ...report,
        health,
        reason: undefined,
        message: `${describeKey(key)} has been unhealthy since the last report.`,
      };
    const message = `${describeKey(key)} keeps switching between healthy and unhealthy, and counts as healthy again after ${stableMs / 1000} s ${UNTIL_HEALTHY} ${this.#historyOf(key, report)?.cause ?? NO_CAUSE}`;
    return { ...report, health, reason: FLAPPING, message };
  }

  /**
   * An ordinary rolling update can break a PodDisruptionBudget once for each batch of pods. So one counts as flapping
   * only beside a workload that does.
   */
  #isFlapping(key: ResourceKey, report: WorkReport): boolean {
    if ((this.#historyOf(key, report)?.failures ?? 0) < FAILURES_UNTIL_FLAPPING) return false;
    if (groupKindAt(key) !== DISRUPTION_BUDGET) return true;
    return [...this.#histories].some(
      ([other, { failures }]) =>
        failures >= FAILURES_UNTIL_FLAPPING &&
        groupKindAt(other) !== DISRUPTION_BUDGET &&
        identityOf(other).namespace === identityOf(key).namespace,
    );
  }

  /** A new version of a Work starts afresh, since it may be the fix. */
  #historyOf(key: ResourceKey, { work }: WorkReport): History | undefined {
    const history = this.#histories.get(key);
    return history?.work === work ? history : undefined;
  }

  #forgetStable(): void {
    const since = this.clock.elapsed() - this.settings().stableMs;
    for (const [key, { changedAt }] of this.#histories) if (changedAt <= since) this.#histories.delete(key);
  }
}

/** Whether a DaemonSet is to run on another number of nodes than before. */
function hasOtherNodes(before: WorkReport, now: WorkReport): boolean {
  return before.status?.desiredNumberScheduled !== now.status?.desiredNumberScheduled;
}
