import type { Clock } from '../runtime/clock.js';

/** A Lease or a fallback lock, as read once. */
export interface LockReading {
  readonly holder?: string;
  readonly version: string;
  readonly durationSeconds?: number;
}

/**
 * Tells when another process's lock has expired: once this one has seen it unchanged for its whole duration. The times
 * in the lock are only informative, because the clocks of two machines may differ.
 */
export class Expiry {
  #seen: { version: string; holder: string; since: number; isRenewal: boolean } | undefined;

  constructor(
    private readonly clock: Pick<Clock, 'elapsed'>,
    private readonly identity: string,
    private readonly defaultSeconds: number,
  ) {}

  /** The process that holds the lock. Undefined if the lock is missing, released, expired or ours. */
  otherHolder(lock: LockReading | undefined): string | undefined {
    const { holder, version = '', durationSeconds = this.defaultSeconds } = lock ?? {};
    if (!holder || holder === this.identity) return (this.#seen = undefined);
    const now = this.clock.elapsed();
    if (this.#seen?.version !== version || this.#seen.holder !== holder)
      this.#seen = { version, holder, since: now, isRenewal: this.#seen !== undefined };
    return now - this.#seen.since < /* mutant: lease-expiry */ durationSeconds * 1000 ? holder : undefined;
  }

  /** Whether another process was seen to renew the lock within the last `ms`. */
  wasRenewedWithin(ms: number): boolean {
    return this.#seen?.isRenewal === true && this.clock.elapsed() - this.#seen.since < ms;
  }
}
