import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import { HEALTH_REASONS, type HealthReason, type HealthReasonInfo } from '../../api/protocol/health-reasons.js';
import { healthStateOf } from '../../api/protocol/health-state.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { sameJson } from '../../base/json.js';
import type { AgentWorkReport } from '../apply/results.js';
import { type Cause, MINUTE, SECOND, isDue, sentences } from './cause.js';
import type { Finding, Leads } from './lookup.js';
import { RecoveryHold } from './recovery-hold.js';
import { SteadyCause } from './steady-cause.js';

/** The wait between two lookups grows with the age of the trouble, between these. */
const SHORTEST_GAP_MS = 2 * SECOND;
const LONGEST_GAP_MS = 30 * SECOND;
/** A large workload is listed less often: every 75 seconds at 5,000 pods. */
const GAP_MS_PER_POD = 15;
/** Most rollouts need no lookup at all in their first moment. */
export const FIRST_GAP_MS = SECOND;
/** A missing right is not worth a push during a rollout that is over by then. */
const MISSING_RIGHT_MS = MINUTE;

/** The workload's own status says that pods are missing, and cannot tell whether they have failed or are starting. */
const SHORT_OF_PODS: readonly (string | undefined)[] = ['NoPodReady', 'PodsNotReady'] satisfies HealthReason[];
/** With these reasons, the pods are not the point. */
const DELIBERATE: readonly (string | undefined)[] = [
  'Paused',
  'BeingDeleted',
  'UnchangedStatus',
] satisfies HealthReason[];
const RESTARTING: readonly (string | undefined)[] = ['CrashLoopBackOff', 'OOMKilled', 'ProbeFailed'];
const STARTING = { reason: 'RollingOut', message: 'Pods are being started or replaced.' } as const;

type Verdict = Pick<AgentWorkReport, 'reason' | 'message'>;

/** How a workload came to be watched. */
export interface Onset {
  /** It was healthy a moment ago, with the same spec. Otherwise its pods are likely just starting. */
  readonly isFailure: boolean;
  /** What an earlier agent reported for the same Work or share. */
  readonly shown?: WorkReport;
}

const infoOf = (reason: string | undefined): HealthReasonInfo | undefined =>
  reason !== undefined && Object.hasOwn(HEALTH_REASONS, reason) ? HEALTH_REASONS[reason as HealthReason] : undefined;

/** Whether pods may explain this report. A reason from WORK_REASONS says more than they could. */
export function isUnexplained({ applied, health, reason, share }: WorkReport): boolean {
  if (!applied || health === 'Healthy' || !infoOf(reason) || DELIBERATE.includes(reason)) return false;
  return !share || share.state === 'Claimed' || share.state === 'Failed';
}

/** Whether a workload that was reported like this may only seem healthy now, between two crashes. */
export const mayBeRestarting = ({ reason, share }: WorkReport): boolean => !share && RESTARTING.includes(reason);

/**
 * What is known about one version of a workload while it is not healthy: what to report, and when to look again. Times
 * are the clock's `elapsed`, except for `wallNow`.
 */
export class Diagnosis {
  /** When the next lookup is due. */
  #lookAt: number;
  #lookedAt: number | undefined;
  #finding: Finding | undefined;
  #isStarting: boolean;
  /** Stands in until the first lookup has ended, so that a restart changes nothing on the status branch. */
  #shown: WorkReport | undefined;
  /** For a Job: the last trouble seen, even if that was no failure yet. The pods may be gone when the Job fails. */
  #lastTrouble: Cause | undefined;
  /** For a failed Job: the verdict from its own status, which outlives the Job. */
  #outcome: Verdict | undefined;
  /** For a failed Job: the cause is final, and needs no further lookup. */
  #isSettled = false;
  readonly #cause = new SteadyCause();
  readonly #hold = new RecoveryHold();

  constructor(
    private live: AgentWorkReport,
    private readonly onset: Onset,
    private readonly since: number,
  ) {
    const { shown, isFailure } = onset;
    this.#isStarting = !isFailure && (!shown || shown.reason === STARTING.reason);
    this.#lookAt = since + (isFailure || shown || healthStateOf(live) !== 'Progressing' ? 0 : FIRST_GAP_MS);
    if (shown) this.#restore(shown);
    this.observe(live, since);
  }

  get lookAt(): number {
    const isWanted = isUnexplained(this.live) || this.#awaitsFirstLookup;
    return isWanted && !this.#isSettled ? this.#lookAt : Infinity;
  }

  /** A workload without a cause goes before one whose cause is only to be checked again. */
  get isUrgent(): boolean {
    return this.#lookedAt === undefined ? !this.#shown : this.#outcome !== undefined;
  }

  get leads(): Leads {
    return { reported: this.#cause.current?.message ?? this.#shown?.message, culprit: this.#finding?.culprit };
  }

  /** When the report changes by itself. */
  changesAt(now: number): number {
    return this.#hold.changesAt(now);
  }

  isOver(now: number): boolean {
    return this.report(now).health === 'Healthy' && !this.#awaitsFirstLookup;
  }

  observe(live: AgentWorkReport, now: number): void {
    const before = this.live;
    this.live = live;
    if (live.share?.state === 'Failed' && !this.#outcome && isUnexplained(live)) {
      this.#outcome = { reason: live.reason, message: live.message };
      this.#lookAt = now;
    } else if (this.#lookedAt !== undefined && !this.#cause.current && !sameJson(before, live)) {
      this.#lookAt = Math.min(this.#lookAt, this.#lookedAt + this.#leastGapMs);
    }
    this.#hold.observe(live, this.#cause.current, now);
  }

  /** `startedAs` is the report at the start of the lookup. `finding` is undefined if there were no pods to look for. */
  noteFinding(finding: Finding | undefined, startedAs: WorkReport, now: number, wallNow: number): void {
    const causes = finding?.causes ?? [];
    [this.#finding, this.#lookedAt, this.#shown] = [finding, now, undefined];
    this.#isStarting = finding !== undefined && finding.missingRight === undefined;
    const trouble = causes.find(({ reason }) => reason !== 'PodsStuck');
    if (trouble ?? finding?.hasPods) this.#lastTrouble = trouble ?? (this.#outcome && this.#lastTrouble);
    if (this.#outcome) {
      this.#isSettled = startedAs.share?.state === 'Failed';
      return;
    }
    this.#cause.update(causes, now, wallNow);
    this.#hold.observe(this.live, this.#cause.current, now);
    const untilDue = causes.filter((cause) => !isDue(cause, wallNow)).map(({ dueAt = 0 }) => dueAt - wallNow);
    const gapMs = this.#cause.current ? LONGEST_GAP_MS : Math.min(LONGEST_GAP_MS, (now - this.since) / 2, ...untilDue);
    this.#lookAt = now + (finding ? Math.max(this.#leastGapMs, gapMs) : 10 * LONGEST_GAP_MS);
  }

  noteFailedLookup(now: number): void {
    [this.#lookedAt, this.#isStarting] = [now, false];
    this.#lookAt = now + Math.min(LONGEST_GAP_MS, Math.max(SHORTEST_GAP_MS, now - this.since));
  }

  /** For `--once`, which has no later lookup to wait for: forgets a cause that the last one did not bear out. */
  dropUnconfirmed(): void {
    if (this.#finding) this.#cause.dropUnconfirmed();
  }

  report(now: number): AgentWorkReport {
    const { live } = this;
    const shown = this.#shown as AgentWorkReport | undefined;
    if (shown && live.health === 'Healthy' && this.#awaitsFirstLookup) return { ...shown, work: live.work };
    // A failed Job that is being deleted, as by its TTL, has still failed for the same reason.
    if (this.#outcome && live.reason === 'Terminating') return { ...live, ...this.#verdict(live, now) };
    const held = this.#hold.report(live, this.#cause.current, now);
    return isUnexplained(held) ? { ...held, ...this.#verdict(held, now) } : held;
  }

  get #awaitsFirstLookup(): boolean {
    const { isFailure, shown } = this.onset;
    return this.#lookedAt === undefined && (isFailure || (shown !== undefined && mayBeRestarting(shown)));
  }

  get #leastGapMs(): number {
    return Math.max(SHORTEST_GAP_MS, GAP_MS_PER_POD * (this.#finding?.listed ?? 0));
  }

  #restore(shown: WorkReport): void {
    const { reason, message } = shown;
    if (shown.health === 'Healthy' || message === undefined || !(isCauseReason(reason) || infoOf(reason))) return;
    if (shown.share?.state === 'Failed') {
      this.#outcome = { reason, message } as Verdict;
      this.#isSettled = message !== this.live.message;
      return;
    }
    this.#shown = shown;
    this.#hold.restore(shown as AgentWorkReport);
    const preface = prefaceOf(this.live);
    if (isCauseReason(reason)) this.#lastTrouble = { reason, message };
    // Under a final reason, the cause's own reason is not shown. The next lookup that bears the cause out supplies it.
    else if (
      preface &&
      reason === this.live.reason &&
      message.startsWith(`${preface} `) &&
      message !== this.live.message
    )
      this.#lastTrouble = { reason: 'PodsStuck', message: message.slice(preface.length + 1) };
    if (this.#lastTrouble) this.#cause.restore(this.#lastTrouble, this.since);
  }

  #verdict(own: AgentWorkReport, now: number): Verdict {
    if (this.#outcome) {
      const cause = this.#lastTrouble?.message;
      return {
        ...this.#outcome,
        message: sentences(this.#outcome.message, cause, !cause && this.#missingRight(own, now)),
      };
    }
    const shown = this.#shown;
    if (shown && shown.reason === own.reason && !this.#cause.current) return { message: shown.message };
    const cause = this.#cause.current;
    // A Lua rule can fail a workload whose pods are fine.
    if (cause?.reason === 'PodsStuck' && own.reason === 'RuleNotMet') return {};
    if (cause) return withCause(own, cause, cause.reason === 'PodsStuck' && this.#missingRight(own, now));
    const note = this.#missingRight(own, now);
    if (note) return { message: sentences(own.message, note) };
    return this.#isStarting && SHORT_OF_PODS.includes(own.reason) ? STARTING : {};
  }

  #missingRight(own: AgentWorkReport, now: number): string | undefined {
    const right = this.#finding?.missingRight;
    const isWorthSaying =
      healthStateOf(own) !== 'Progressing' ||
      (this.#lookedAt ?? now) - this.since >= MISSING_RIGHT_MS ||
      this.onset.shown?.message?.includes(`to ${right} `);
    return right && isWorthSaying ? `To see why, allow the agent to ${right} in this namespace` : undefined;
  }
}

function withCause(own: AgentWorkReport, cause: Cause, note: string | false | undefined): Verdict {
  const preface = prefaceOf(own);
  const message = sentences(preface, cause.message, note && !cause.message.includes(note) && note);
  return preface === undefined ? { reason: cause.reason, message } : { message };
}

/**
 * What goes before the cause, if the workload's own reason stays. A final one does, since Rollouts halt on it, and so
 * does what an operator says about its own kind.
 */
function prefaceOf({ reason, message }: AgentWorkReport): string | undefined {
  if (!infoOf(reason)?.isFinal && reason !== 'NotReady' && reason !== 'Impaired') return undefined;
  // After its first sentence, a Deployment's message quotes the error that the cause puts more briefly.
  return sentences(reason === 'ProgressDeadlineExceeded' ? message?.split('. ')[0] : message);
}
