/** A rate limit that allows bursts. Its whole state is one time, `fullAt`, so it is easy to store. Times are in ms. */
export class TokenBucket {
  /**
   * @param refillMs How long one token takes to come back.
   * @param burstMs How long an empty bucket takes to fill. The bucket holds `burstMs / refillMs` tokens.
   * @param fullAt When every token taken so far will have come back. Undefined for a bucket that was never used.
   */
  constructor(
    private readonly refillMs: number,
    private readonly burstMs: number,
    public fullAt?: number,
  ) {}

  /** Takes a token if there is one. */
  take(now: number): boolean {
    if (this.nextTokenAt(now) > now) return false;
    this.fullAt = this.#fullAfterTaking(now);
    return true;
  }

  /** Takes `count` tokens even if there are too few, for a cost that is known only afterwards. */
  charge(now: number, count: number): void {
    this.fullAt = Math.max(this.fullAt ?? now, now) + count * this.refillMs;
  }

  /** When `take` will next succeed. That is no later than `now` if the bucket has a token. */
  nextTokenAt(now: number): number {
    return this.#fullAfterTaking(now) - this.burstMs;
  }

  #fullAfterTaking(now: number): number {
    return Math.max(this.fullAt ?? now, now) + this.refillMs;
  }
}
