/**
 * A token bucket for the pushes that an agent makes outside its schedule. Its whole state is the time at which it is
 * full again. That time is stored in the report, so a restart brings no new tokens.
 */
export class PushBudget {
  readonly fullAt: number | undefined;

  constructor(
    private readonly size: { readonly tokens: number; readonly refillMs: number },
    fullAt: number | undefined,
    private readonly now: number,
  ) {
    // A later time comes from a wrong clock or a longer period, and would keep the bucket empty for too long.
    this.fullAt = fullAt !== undefined && fullAt <= this.#fullAtIfEmpty() ? fullAt : undefined;
  }

  /** Zero if the bucket has this many tokens now. */
  msUntilTokens(count: number): number {
    const { tokens, refillMs } = this.size;
    return Math.max(0, (this.fullAt ?? -Infinity) - (tokens - count) * refillMs - this.now);
  }

  get isEmpty(): boolean {
    return this.msUntilTokens(1) > 0;
  }

  afterPush(): PushBudget {
    const fullAt = Math.max(this.fullAt ?? -Infinity, this.now) + this.size.refillMs;
    return new PushBudget(this.size, Math.floor(Math.min(fullAt, this.#fullAtIfEmpty())), this.now);
  }

  #fullAtIfEmpty(): number {
    return this.now + this.size.tokens * this.size.refillMs;
  }
}
