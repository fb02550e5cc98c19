import type { ResourceKey } from '../api/kubernetes/identity.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';

const FIRST_LOOK_MS = 250;
const LONGEST_LOOK_MS = 30_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 120_000;
/** Repairs of one object that happen at once. More than this in a row is a fight with another controller. */
const FREE_REPAIRS = 5;
const LONGEST_TRUCE_MS = 300_000;
/** An object that needed no repair for this long after one was allowed is no longer fought over. */
const PEACE_MS = 60_000;

interface Streak {
  readonly count: number;
  readonly until: number;
}

/** When to look at each object again, and when it may next be written. */
export class WorkQueue {
  readonly #looks = new Map<ResourceKey, Streak>();
  readonly #failures = new Map<ResourceKey, Streak & { readonly uid: string | undefined }>();
  readonly #repairs = new Map<ResourceKey, Streak>();

  constructor(private readonly clock: Clock) {}

  due(): ResourceKey[] {
    const now = this.clock.elapsed();
    return [...this.#looks].filter(([, { until }]) => until <= now).map(([key]) => key);
  }

  /** Milliseconds until something is due. */
  msUntilDue(): number {
    let next = Infinity;
    for (const { until } of this.#looks.values()) next = Math.min(next, until);
    return next - this.clock.elapsed();
  }

  requeue(key: ResourceKey): void {
    const count = (this.#looks.get(key)?.count ?? 0) + 1;
    this.#looks.set(key, { count, until: this.#after(backoff(count, FIRST_LOOK_MS, LONGEST_LOOK_MS)) });
  }

  /** Nothing is left to do until a watch says so. */
  forget(key: ResourceKey): void {
    this.#looks.delete(key);
    this.#failures.delete(key);
  }

  /** A write to the object with this UID, or to none, failed. */
  recordFailure(key: ResourceKey, uid: string | undefined): void {
    const count = (this.#failures.get(key)?.count ?? 0) + 1;
    const streak = { count, until: this.#after(backoff(count, FIRST_RETRY_MS, LONGEST_RETRY_MS)) };
    this.#failures.set(key, { ...streak, uid });
    this.#looks.set(key, streak);
  }

  /** A write succeeded. It is a repair if it only undid someone else's change. */
  recordWrite(key: ResourceKey, isRepair: boolean): void {
    this.forget(key);
    if (!isRepair) return;
    const last = this.#repairs.get(key);
    const count = last && this.clock.elapsed() < last.until + PEACE_MS ? last.count + 1 : 1;
    const truceMs = count < FREE_REPAIRS ? 0 : backoff(count - FREE_REPAIRS + 1, 1000, LONGEST_TRUCE_MS);
    this.#repairs.set(key, { count, until: this.#after(truceMs) });
  }

  /** Why a write has to wait, if it does. It is then due when the wait ends. */
  deferWrite(key: ResourceKey, uid: string | undefined): 'Failed' | 'Contested' | undefined {
    const now = this.clock.elapsed();
    const failure = this.#failures.get(key);
    // Deleting the object is how a user mends an immutable field, and need not be waited out.
    const failed = failure && failure.uid === uid && failure.until > now;
    const streak = failed ? failure : this.#repairs.get(key);
    if (!streak || streak.until <= now) return undefined;
    this.#looks.set(key, streak);
    return failed ? 'Failed' : 'Contested';
  }

  /** Ends every wait, and gives the keys that were waiting. */
  reset(): ResourceKey[] {
    const keys = [...this.#looks.keys()];
    for (const streaks of [this.#looks, this.#failures, this.#repairs]) streaks.clear();
    return keys;
  }

  #after(ms: number): number {
    return this.clock.elapsed() + jitter(ms, this.clock);
  }
}
