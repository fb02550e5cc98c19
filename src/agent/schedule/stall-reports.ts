// When a pass that has left slow objects behind may be reported, and what the report says about them. Every new text
// costs a push, so the text is the same whether an object's request is in flight, is queued, or has timed out.
import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import type { Clock } from '../../runtime/clock.js';
import type { ServerFault } from './server-fault.js';
import type { Stall, Tasks } from './tasks.js';

/** A report waits for a request until it has taken this long. Most slow requests end sooner, and so cost no extra push. */
const REPORT_AFTER_MS = 1200;
/** While slow requests keep ending, a report waits for the rest of them for at most this long. */
const LONGEST_WAIT_MS = 10_000;
/**
 * A request that has taken this long is reported as an error. A webhook may take 30 s to time out, and reports can be
 * 10 s apart, so this brings the first error within 15 s.
 */
const OVERDUE_AFTER_MS = 4000;

export class StallTimer {
  #withheldSince: number | undefined;
  #checkedAt = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly tasks: Tasks,
  ) {}

  isOverdue({ queuedAt }: Stall): boolean {
    if (this.tasks.limiter.isThrottled()) return false;
    return this.clock.elapsed() >= Math.max(queuedAt, this.tasks.limiter.oldestStart ?? -Infinity) + OVERDUE_AFTER_MS;
  }

  /** Whether the result of a pass should wait for the running requests. `isUrgent` shortens the wait. */
  shouldWithhold(isUrgent: boolean): boolean {
    const now = (this.#checkedAt = this.clock.elapsed());
    const oldest = this.tasks.limiter.oldestStart ?? -Infinity;
    const since = this.#withheldSince ?? now;
    const withholds = now < Math.min(oldest + REPORT_AFTER_MS, since + (isUrgent ? REPORT_AFTER_MS : LONGEST_WAIT_MS));
    this.#withheldSince = withholds ? since : undefined;
    return withholds;
  }

  /** The time until `shouldWithhold` or `isOverdue` may give another answer than in the last pass. */
  msUntilDue(): number {
    const oldest = this.tasks.limiter.oldestStart ?? Infinity;
    const since = this.#withheldSince ?? Infinity;
    const overdueAt = new Set(this.tasks.stalls().map(({ queuedAt }) => Math.max(queuedAt, oldest) + OVERDUE_AFTER_MS));
    const times = [oldest + REPORT_AFTER_MS, since + REPORT_AFTER_MS, since + LONGEST_WAIT_MS, ...overdueAt];
    return Math.min(...times.filter((time) => time > this.#checkedAt)) - this.clock.elapsed();
  }
}

export function describeSlowRequest(action: 'Applying' | 'Deleting', key: ResourceKey): string {
  return `${action} ${describeKey(key)} waits for the API server, which is slow to answer for objects of its kind or namespace.`;
}

export function describeUnanswered(verb: 'apply' | 'delete', key: ResourceKey, fault: ServerFault | undefined): string {
  const subject = `Cannot ${verb} ${describeKey(key)} yet, because requests for objects of its kind or namespace`;
  return fault
    ? `${subject} time out: ${fault.message}`
    : `${subject} get no answer. Check the admission and conversion webhooks that cover it.`;
}
