import type { ResourceKey } from '../api/kubernetes/identity.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';

const FIRST_REQUEUE_MS = 250;
const LONGEST_REQUEUE_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 120_000;
/**
 * This many repairs of one object in a row happen without delay. More than that suggests a fight with another
 * controller, so further repairs back off.
 */
const IMMEDIATE_REPAIRS = 5;
const LONGEST_REPAIR_BACKOFF_MS = 300_000;
/** The count of repairs is reset when an object needs none for this long after its backoff has ended. */
const REPAIR_RESET_MS = 60_000;

interface Backoff {
  readonly count: number;
  readonly until: number;
}

/**
 * When each object is next reconciled, and when it may next be written. There are three exponential backoffs per
 * object: for checking on it again, for retrying a failed write, and for repairing drift that keeps coming back.
 */
export class WorkQueue {
  readonly #requeued = new Map<ResourceKey, Backoff>();
  readonly #failures = new Map<ResourceKey, Backoff & { readonly uid: string | undefined }>();
  readonly #repairs = new Map<ResourceKey, Backoff>();

  constructor(private readonly clock: Clock) {}

  get hasFailures(): boolean {
    return this.#failures.size > 0;
  }

  /** The objects whose last write failed. */
  failedKeys(): ResourceKey[] {
    return [...this.#failures.keys()];
  }

  /** Returns each object once when it is due. Its next `requeue` continues its backoff. */
  due(): ResourceKey[] {
    const now = this.clock.elapsed();
    const due = [...this.#requeued].filter(([, { until }]) => until <= now);
    for (const [key, { count }] of due) this.#requeued.set(key, { count, until: Infinity });
    return due.map(([key]) => key);
  }

  /** The time until the next object is due, or Infinity if none is queued. */
  msUntilDue(): number {
    let next = Infinity;
    for (const { until } of this.#requeued.values()) next = Math.min(next, until);
    return next - this.clock.elapsed();
  }

  requeue(key: ResourceKey): void {
    const count = (this.#requeued.get(key)?.count ?? 0) + 1;
    this.#requeued.set(key, { count, until: this.#after(backoff(count, FIRST_REQUEUE_MS, LONGEST_REQUEUE_MS)) });
  }

  /** Takes the object off the queue and ends its retry backoff. A watch event or a commit will bring it back. */
  forget(key: ResourceKey): void {
    this.#requeued.delete(key);
    this.#failures.delete(key);
  }

  /** `uid` is that of the live object that could not be written, or undefined if there was none. */
  recordFailure(key: ResourceKey, uid: string | undefined): void {
    const count = (this.#failures.get(key)?.count ?? 0) + 1;
    const wait = { count, until: this.#after(backoff(count, FIRST_RETRY_MS, LONGEST_RETRY_MS)) };
    this.#failures.set(key, { ...wait, uid });
    this.#requeued.set(key, wait);
  }

  /** `isRepair` says that the write only undid a change that someone made in the cluster. */
  recordWrite(key: ResourceKey, isRepair: boolean): void {
    this.forget(key);
    if (!isRepair) return;
    const last = this.#repairs.get(key);
    const count = last && this.clock.elapsed() < last.until + REPAIR_RESET_MS ? last.count + 1 : 1;
    const waitMs =
      count < IMMEDIATE_REPAIRS ? 0 : backoff(count - IMMEDIATE_REPAIRS + 1, 1000, LONGEST_REPAIR_BACKOFF_MS);
    this.#repairs.set(key, { count, until: this.#after(waitMs) });
  }

  /**
   * Returns the cause if a write to the object must wait for a backoff. The object is then requeued for when that ends.
   */
  deferWrite(key: ResourceKey, uid: string | undefined): 'Failed' | 'Contested' | undefined {
    const now = this.clock.elapsed();
    const failure = this.#failures.get(key);
    // The backoff applies only to the same UID. An object that has taken the failing one's place need not wait.
    const failed = failure && failure.uid === uid && failure.until > now;
    const wait = failed ? failure : this.#repairs.get(key);
    if (!wait || wait.until <= now) return undefined;
    this.#requeued.set(key, wait);
    return failed ? 'Failed' : 'Contested';
  }

  /** Ends every backoff, and returns the keys that were queued. */
  reset(): ResourceKey[] {
    const keys = [...this.#requeued.keys()];
    for (const backoffs of [this.#requeued, this.#failures, this.#repairs]) backoffs.clear();
    return keys;
  }

  #after(ms: number): number {
    return this.clock.elapsed() + jitter(ms, this.clock);
  }
}
