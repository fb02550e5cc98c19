// Keeps an agent within its share of the push budget. The hub chooses the heartbeat period so that heartbeats take at
// most half of the budget, which makes an agent's share two pushes per period, or more. In a large fleet each agent
// reports in "turns", which are time slots of its own (schedule.ts). Pushes outside them take tokens (push-budget.ts).
import type { Report } from '../../api/protocol/report.js';
import type { Clock } from '../../runtime/clock.js';
import { type Change, changeBetween, failedSince, hasFirstCause } from './changes.js';
import { FlapDamper, type ObservedPass } from './flapping.js';
import { PushBudget } from './push-budget.js';
import type { ReportSchedule } from './schedule.js';

/** Turns take one and a half pushes per period. That leaves one in two periods for failures, which go out of turn. */
const WITH_TURNS = { tokens: 3, refillPeriods: 2 };
/** Without turns, heartbeats take one push per period, and reports the other. */
const WITHOUT_TURNS = { tokens: 12, refillPeriods: 1 };
/** A report in which only counts have changed must leave this many tokens, for changes of health. */
const RESERVED_TOKENS = 2;
/** A report of a cause needs this many tokens, and so leaves one for a change of health. */
const CAUSE_TOKENS = 2;
/** Without turns or tokens, health is reported this often: once per period, at the shortest that the hub derives. */
const HEALTH_GAP_MS = 10_000;
/** Health that changes less often than this fits into the agent's share. */
const STABLE_PERIODS = 2;
/** Without turns, a user has chosen the period, and may have chosen hours. */
const LONGEST_STABLE_MS = 600_000;

/**
 * Through a gateway only counts and causes take tokens. Each report makes the hub push, so the times follow its sign of
 * life, once a minute, and not the heartbeat period.
 */
const GATEWAY = { tokens: 12, refillMs: 60_000, stableMs: 60_000, flappingCountsMs: 600_000 };

/** The report that the status branch shows, and the time of its commit. */
export interface ShownReport {
  readonly report: Report;
  readonly time: number;
}

export interface PlannedPush {
  readonly report: Report;
  readonly withHeartbeat: boolean;
}

/** Decides what a running agent reports, and whether a report goes out now or waits. */
export class ReportPacer {
  readonly #damper: FlapDamper;
  #isRestored = false;
  #lastPushAt = -Infinity;

  constructor(
    private readonly schedule: ReportSchedule,
    private readonly clock: Clock,
  ) {
    this.#damper = new FlapDamper(clock, () => {
      const { periodMs, takesTurns, usesGateway } = schedule;
      if (usesGateway) return { stableMs: GATEWAY.stableMs, showsUnhealthy: false };
      const stableMs = Math.min(STABLE_PERIODS * periodMs, takesTurns ? Infinity : LONGEST_STABLE_MS);
      return { stableMs, showsUnhealthy: takesTurns };
    });
  }

  observe(pass: ObservedPass): void {
    this.#damper.observe(pass);
  }

  /** The time until there may be something to push, even if the cluster does not change. */
  msUntilNext(): number {
    const untilStable = this.#damper.msUntilStable();
    return Math.min(this.schedule.msUntilNext(), untilStable > 0 ? untilStable : Infinity);
  }

  /** The report as the status branch should show it. */
  prepare(shown: ShownReport | undefined, ours: Report): Report {
    if (shown && !this.#isRestored) {
      this.#lastPushAt = this.clock.elapsed() - Math.max(0, this.clock.now() - shown.time);
      this.#damper.restore(shown.report.works, this.#lastPushAt);
    }
    this.#isRestored = true;
    return this.#withBudget({ ...ours, works: this.#damper.apply(ours.works) }, this.#budgetIn(shown?.report));
  }

  /** For a prepared report that differs from the one shown. Undefined if it has to wait. */
  plan(shown: Report | undefined, next: Report): PlannedPush | undefined {
    const change = changeBetween(shown, next);
    return this.schedule.takesTurns ? this.#planWithTurns(change, shown, next) : this.#planWithoutTurns(change, next);
  }

  /** Call when the status branch is up to date, whether or not that took a push. */
  reportShown(tookPush: boolean): void {
    if (tookPush) this.#lastPushAt = this.clock.elapsed();
    this.#damper.setUnreported([]);
    this.schedule.reportPushed();
  }

  heartbeatPushed(at: number): void {
    this.schedule.heartbeatPushed(at);
  }

  #planWithTurns(change: Change, shown: Report | undefined, next: Report): PlannedPush | undefined {
    if (this.schedule.requestTurn() || change === 'Urgent') return { report: next, withHeartbeat: true };
    const failed = failedSince(shown, next);
    const mayTellCause = this.#budgetIn(next).msUntilTokens(CAUSE_TOKENS) === 0 && hasFirstCause(shown, next);
    if (failed.length === 0 && !mayTellCause) return undefined;
    // The hub trusts `Healthy` unless the report that it has says otherwise. Only then may a failure wait.
    if (/* mutant: budget-is-spent */ shown?.pushBudget?.isSpent && next.pushBudget?.isSpent) {
      this.#damper.setUnreported(failed, next.works);
      return undefined;
    }
    return { report: this.#withBudget(next, this.#budgetIn(next).afterPush()), withHeartbeat: true };
  }

  #planWithoutTurns(change: Change, next: Report): PlannedPush | undefined {
    const { schedule } = this;
    // The pushes that follow a commit are limited by the hub's own, and someone may be waiting for them.
    if (change === 'Commit') return { report: { ...next, pushBudget: undefined }, withHeartbeat: false };
    if (change === 'Urgent' || change === 'News') return { report: next, withHeartbeat: false };
    if (schedule.isHeartbeatDue) return { report: next, withHeartbeat: true };
    if (schedule.usesGateway) return this.#planThroughGateway(change, next);
    const budget = this.#budgetIn(next);
    const waitMs = {
      Health: Math.min(budget.msUntilTokens(1), this.#lastPushAt + HEALTH_GAP_MS - this.clock.elapsed()),
      Cause: budget.msUntilTokens(CAUSE_TOKENS),
      Counts: budget.msUntilTokens(1 + RESERVED_TOKENS),
      Flapping: Infinity,
    }[change];
    if (/* mutant: waits-for-token */ !schedule.requestAfter(waitMs)) return undefined;
    return { report: this.#withBudget(next, budget.afterPush()), withHeartbeat: false };
  }

  #planThroughGateway(change: Exclude<Change, 'Urgent' | 'Commit' | 'News'>, next: Report): PlannedPush | undefined {
    if (change === 'Health') return { report: next, withHeartbeat: false };
    const budget = this.#budgetIn(next);
    const waitMs = {
      Cause: budget.msUntilTokens(1),
      Counts: budget.msUntilTokens(1 + RESERVED_TOKENS),
      Flapping: GATEWAY.flappingCountsMs,
    }[change];
    if (!this.schedule.requestAfter(waitMs)) return undefined;
    return { report: this.#withBudget(next, budget.afterPush()), withHeartbeat: false };
  }

  #budgetIn(report: Report | undefined): PushBudget {
    if (this.schedule.usesGateway) return new PushBudget(GATEWAY, report?.pushBudget?.fullAt, this.clock.now());
    const { tokens, refillPeriods } = this.schedule.takesTurns ? WITH_TURNS : WITHOUT_TURNS;
    const size = { tokens, refillMs: refillPeriods * this.schedule.periodMs };
    return new PushBudget(size, report?.pushBudget?.fullAt, this.clock.now());
  }

  #withBudget(report: Report, { fullAt, isEmpty }: PushBudget): Report {
    const isSpent = (isEmpty && this.schedule.hubAllowsLateFailures) || undefined;
    return { ...report, pushBudget: fullAt === undefined ? undefined : { fullAt, isSpent } };
  }
}
