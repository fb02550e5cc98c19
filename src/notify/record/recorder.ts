import { messageOf } from '../../api/diagnostics.js';
import { TokenBucket } from '../../base/token-bucket.js';
import { withTimeout } from '../../runtime/timeout.js';
import { NOTIFICATIONS_REF } from '../../state/refs.js';
import { MINUTE, SECOND } from '../events/problem.js';
import { RecordRef, type RecordRefOptions } from './record-ref.js';
import type { FleetRecord } from './record.js';

const GIT_TIMEOUT_MS = 30 * SECOND;
/** A hub uses a sixth of the repository's push budget. A token pays for two pushes: a claim, and its outcome. */
const BUDGET_SHARE = 1 / 6;
const BURST_TOKENS = 6;
/** A change that nobody is waiting for is written at most this often. */
const QUIET_MS = 2 * MINUTE;
/** After this many failed pushes, over at least this long, a hub sends without recording. */
const FAILURES_UNTIL_UNRECORDED = 3;
const FAILING_MS = MINUTE;

/** `Outcome` is the result of a turn, whose push is already paid for. */
export type Urgency = 'Urgent' | 'Outcome' | 'Quiet';

/** Reads and writes the record within the push budget, and carries on in memory if the git host refuses it. */
export class Recorder {
  /** When the record was last read, and last found to have been written by another hub, by the monotonic clock. */
  readAt = -Infinity;
  foreignAt = -Infinity;
  pushesPerMinute = 1;
  readonly #ref: RecordRef;
  #fullAt?: number;
  #pushedAt = -Infinity;
  #failing?: { readonly since: number; count: number };
  #lastError?: string;

  constructor(private readonly options: RecordRefOptions) {
    this.#ref = new RecordRef(options);
  }

  get record(): FleetRecord {
    return this.#ref.record;
  }

  get needsRepair(): boolean {
    return this.#ref.needsRepair;
  }

  /** A missed page is worse than one that each hub sends, so a hub that cannot push keeps the record in memory. */
  get isUnrecorded(): boolean {
    const { count = 0, since = Infinity } = this.#failing ?? {};
    return count >= FAILURES_UNTIL_UNRECORDED && this.options.clock.elapsed() - since >= FAILING_MS;
  }

  /** Returns false if the ref cannot be read. */
  async read(signal: AbortSignal): Promise<boolean> {
    const { clock } = this.options;
    const before = this.record;
    try {
      await withTimeout(GIT_TIMEOUT_MS, clock, (limited) => this.#ref.read(limited), signal);
    } catch (error) {
      this.#warn(error, signal, 'Could not read the record of notifications');
      return false;
    }
    this.readAt = clock.elapsed();
    if (this.record !== before) [this.foreignAt, this.#failing] = [this.readAt, undefined];
    if (!this.#failing) this.#lastError = undefined;
    return true;
  }

  mayWrite(urgency: Urgency): boolean {
    if (urgency === 'Quiet') return this.options.clock.elapsed() - this.#pushedAt >= QUIET_MS && this.#hasToken();
    return (urgency === 'Outcome' && !this.#failing) || this.isUnrecorded || this.#hasToken();
  }

  /** `Lost` means that another hub wrote first. */
  async write(next: FleetRecord, urgency: Urgency, signal: AbortSignal): Promise<'Done' | 'Lost' | 'Failed'> {
    const { clock } = this.options;
    if (!this.isUnrecorded || this.mayWrite('Quiet')) {
      const bucket = this.#bucket();
      if (urgency !== 'Outcome' || this.#failing) bucket.take(clock.elapsed());
      [this.#fullAt, this.#pushedAt] = [bucket.fullAt, clock.elapsed()];
      try {
        const hasLanded = await withTimeout(GIT_TIMEOUT_MS, clock, (limited) => this.#ref.write(next, limited), signal);
        if (hasLanded) [this.#failing, this.#lastError] = [undefined, undefined];
        return hasLanded ? 'Done' : 'Lost';
      } catch (error) {
        (this.#failing ??= { since: clock.elapsed(), count: 0 }).count++;
        this.#warn(
          error,
          signal,
          'Could not push the record of notifications. If this lasts, each hub sends on its own, and "hub --once" sends only alerts',
        );
      }
    }
    if (!this.isUnrecorded) return 'Failed';
    this.#ref.keepInMemory(next);
    return 'Done';
  }

  #bucket(): TokenBucket {
    const refillMs = Math.ceil((2 * MINUTE) / (BUDGET_SHARE * this.pushesPerMinute));
    return new TokenBucket(refillMs, BURST_TOKENS * refillMs, this.#fullAt);
  }

  #hasToken(): boolean {
    return this.#bucket().take(this.options.clock.elapsed());
  }

  #warn(error: unknown, signal: AbortSignal, text: string): void {
    const cause = messageOf(error);
    if (cause !== this.#lastError && !signal.aborted) this.options.logger.warn({ ref: NOTIFICATIONS_REF, cause }, text);
    this.#lastError = cause;
  }
}
