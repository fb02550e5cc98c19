import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import type { DesiredObject } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { type AgentEvent, subjectAt } from '../report/events.js';
import type { ServerFault } from '../schedule/server-fault.js';
import { describeSlowRequest, describeUnanswered } from '../schedule/stall-reports.js';
import type { Waits } from '../schedule/waits.js';
import { type AgentWorkReport, type ApplyResult, isFailure, notApplied } from './results.js';

const RETRIED: readonly AgentWorkReport['reason'][] = ['ApplyFailed', 'Blocked', 'Unanswered'];
const AWAITS_A_PERSON: readonly AgentWorkReport['reason'][] = ['Conflict', 'NeedsApproval'];

/** Keeps the latest result of each object for the next report, and announces changes in logs and Events. */
export class ApplyLog {
  readonly results = new Map<ResourceKey, ApplyResult>();
  /** The objects whose latest result says only that their requests had not ended. */
  readonly stalled = new Set<ResourceKey>();

  constructor(private readonly waits: Waits) {}

  /** The object's latest result, unless that is about another version of its Work. */
  currentResultOf({ key, id }: DesiredObject): ApplyResult | undefined {
    const result = this.results.get(key);
    return result?.report.work === id ? result : undefined;
  }

  /** Whether this version of the Work has already failed, or has had to wait. */
  isRetry(desired: DesiredObject): boolean {
    return RETRIED.includes(this.currentResultOf(desired)?.report.reason);
  }

  /** `fault` is why the object failed, if the server was to blame. */
  record(desired: DesiredObject, result: ApplyResult, context: HandlerContext, fault?: ServerFault): void {
    const { key } = desired;
    this.stalled.delete(key);
    this.waits.note(key, fault);
    // The report already shows that objects like this one fail in this way.
    if (fault && this.currentResultOf(desired)?.report.message === describeUnanswered('apply', key, fault)) return;

    const before = this.results.get(key);
    const { reason, message } = result.report;
    if (isFailure(result.report) && before?.report.message !== message) {
      // Log the report's message and never the original error, which may quote the values of a Secret.
      context.options.logger.warn({ resource: describeKey(key), reason, err: new Error(message) }, 'Not applied');
      emit({ reason: 'ApplyFailed', message: `${reason}: ${message}` }, desired, result, context);
    }
    if (before) emit(handlerOf(key).eventOnChange?.(key, before, result), desired, result, context);
    this.results.set(key, result);
  }

  /**
   * Records that the object's requests are still running or queued. Its earlier result must not be reported: the object
   * may have drifted, and a write for an earlier commit may yet land.
   */
  recordStall(
    desired: DesiredObject,
    { fault, isOverdue }: { fault: ServerFault | undefined; isOverdue: boolean },
    context: HandlerContext,
  ): void {
    const { key } = desired;
    const shown = this.currentResultOf(desired)?.report.reason;
    // A failure stays in the report while the object is retried. Only its cause may be added.
    if (shown === 'ApplyFailed' || (shown === 'Unanswered' && (!fault || this.waits.faultOf(key)))) return;
    // These are checked again for days. On a slow API server, each check would otherwise cost two pushes.
    if (!fault && AWAITS_A_PERSON.includes(shown)) return;
    // An earlier Work of a Job may be for another run, whose pod counts must not be shown as this run's.
    const isJob = /* mutant: counts-of-this-run */ desired.work.share !== undefined;
    const before = isJob ? this.currentResultOf(desired) : this.results.get(key);
    const { uid, report } =
      fault || isOverdue
        ? notApplied(desired, 'Unanswered', describeUnanswered('apply', key, fault), before)
        : notApplied(desired, 'Blocked', describeSlowRequest('Applying', key), before);
    this.record(desired, { uid, report: { ...report, share: before?.report.share } }, context, fault);
    this.stalled.add(key);
  }
}

export function emit(
  event: AgentEvent | undefined,
  { key, work }: DesiredObject,
  { uid }: ApplyResult,
  { options }: HandlerContext,
): void {
  if (event) options.onEvent?.({ ...event, subject: subjectAt(key, work.manifest.apiVersion, uid) });
}
