import type { TokenBucket } from '../../base/token-bucket.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import type { ReplayWindow } from '../protocol/replay-window.js';
import type { ServerContext } from './context.js';
import type { Exchange } from './exchange.js';
import { bucketFor } from './limits.js';

export interface HubSession {
  readonly id: string;
  readonly cluster: SignedInCluster;
  readonly publicKey: PublicKey;
  readonly key: Buffer;
  readonly url: string;
  readonly window: ReplayWindow;
  readonly startedAt: number;
  /** Undefined until its first request. */
  usedAt?: number;
}

/** A request that is being held or transferred. */
export interface Ongoing {
  readonly session: HubSession;
  readonly exchange: Exchange;
  /** Called when the cluster's tips may have changed. */
  onChange?(): void;
  /** Ends it, because the cluster has too many. */
  displace(): void;
}

const RATES = ['signIns', 'requests', 'bytesIn', 'bytesStored', 'bytesOut', 'packMs'] as const;
export type RateName = (typeof RATES)[number];

/** Everything that one cluster has open, and what it has used of its rates. */
export class SignedInCluster {
  readonly sessions = new Set<HubSession>();
  readonly polls = new Set<Ongoing>();
  readonly transfers = new Set<Ongoing>();
  readonly #buckets: Record<RateName, TokenBucket>;

  constructor(
    readonly name: string,
    private readonly context: ServerContext,
  ) {
    const buckets = RATES.map((rate) => [rate, bucketFor(context.limits[rate])]);
    this.#buckets = Object.fromEntries(buckets) as Record<RateName, TokenBucket>;
  }

  get ongoing(): Ongoing[] {
    return [...this.polls, ...this.transfers];
  }

  /** Whether forgetting the cluster would change nothing. */
  get isUnused(): boolean {
    const now = this.context.clock.elapsed();
    const isRested = RATES.every((rate) => (this.#buckets[rate].fullAt ?? now) <= now);
    return isRested && this.sessions.size + this.polls.size + this.transfers.size === 0;
  }

  charge(rate: RateName, amount: number): void {
    this.#buckets[rate].charge(this.context.clock.elapsed(), amount);
  }

  /** Whether half of the rate's burst would be left after this charge. */
  canSpare(rate: RateName, amount: number): boolean {
    const { perSecond, burst } = this.context.limits[rate];
    const usedMs = Math.max(0, (this.#buckets[rate].fullAt ?? -Infinity) - this.context.clock.elapsed());
    return (usedMs * perSecond) / 1000 + amount <= burst / 2;
  }

  /** Refuses the request if the cluster has used up one of these rates. */
  admits(exchange: Exchange, ...rates: RateName[]): boolean {
    const now = this.context.clock.elapsed();
    const limit = rates.find((rate) => this.#buckets[rate].nextTokenAt(now) > now);
    if (limit === undefined) return true;
    this.context.log.warn(
      { cluster: this.name, limit },
      "A cluster is over one of the gateway's limits, and has to wait. Check its agent's log",
    );
    exchange.refuse('RateLimited', {
      message: `The cluster is over the gateway's limit ${limit}.`,
      retryAfterMs: this.#buckets[limit].nextTokenAt(now) - now,
    });
    return false;
  }

  /** Past the limit the oldest is ended, because a connection that a NAT has dropped looks alive from here. */
  add(kind: 'polls' | 'transfers', ongoing: Ongoing): void {
    const all = this[kind].add(ongoing);
    ongoing.exchange.onEnd(() => all.delete(ongoing));
    const [oldest] = all;
    if (!oldest || all.size <= this.context.limits[kind]) return;
    all.delete(oldest);
    oldest.displace();
  }
}
