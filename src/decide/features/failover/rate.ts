const MINUTE = 60_000;
/** Evictions that had to wait go out in batches this far apart, not in a commit each. */
const BATCH_MS = 10_000;

/** At most a minute's worth of evictions at once, and then one as each is earned. Its whole state is one time, kept in the ledger. */
export class EvictionRate {
  /** When every eviction so far will have been earned. */
  #paidAt: number | undefined;
  #refused = false;

  constructor(
    paidAt: number | undefined,
    private readonly perMinute: number,
    private readonly now: number,
  ) {
    // A hub whose clock was far ahead must not block evictions until then.
    this.#paidAt = paidAt === undefined ? undefined : Math.min(paidAt, now + MINUTE);
  }

  get paidAt(): number | undefined {
    return this.#paidAt;
  }

  get wakeAt(): number | undefined {
    return this.#refused ? Math.max(this.#next() - MINUTE, this.now + BATCH_MS) : undefined;
  }

  /** Whether one more may go now. If so, it is counted. */
  take(): boolean {
    const allowed = this.#next() <= this.now + MINUTE;
    if (allowed) this.#paidAt = this.#next();
    else this.#refused = true;
    return allowed;
  }

  #next(): number {
    return Math.max(this.#paidAt ?? 0, this.now) + Math.floor(MINUTE / this.perMinute);
  }
}
