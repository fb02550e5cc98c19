import { backoff } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';

export interface ForgeErrorDetails {
  /** Absent if no answer came. */
  readonly status?: number;
  /** Present if the same request may succeed later: the least time to wait. */
  readonly retryInMs?: number;
}

/** Its message never holds the token. */
export class ForgeError extends Error implements ForgeErrorDetails {
  override readonly name = 'ForgeError';
  readonly status?: number;
  readonly retryInMs?: number;

  constructor(message: string, { status, retryInMs }: ForgeErrorDetails = {}) {
    super(message);
    this.status = status;
    this.retryInMs = retryInMs;
  }
}

/** GitHub asks for this much when it names no time. */
const UNTIMED_LIMIT_MS = 60_000;
/** No forge's window is longer, so a time beyond it is a mistake. */
const LONGEST_LIMIT_MS = 3_600_000;

/** How long to wait, if an answer says that a rate limit was hit. GitHub says so with 403 as well as with 429. */
export function rateLimitWait(status: number, headers: Headers, message: string, now: number): number | undefined {
  const retryAfter = headers.get('retry-after');
  const exhausted = (headers.get('x-ratelimit-remaining') ?? headers.get('ratelimit-remaining')) === '0';
  const isLimit =
    status === 429 ||
    (status === 403 && (exhausted || /rate limit/i.test(message))) ||
    ((status === 403 || status === 503) && retryAfter !== null);
  if (!isLimit) return undefined;

  // Points in time are by the server's clock, which ours may not match.
  const serverNow = Date.parse(headers.get('date') ?? '') || now;
  const reset = exhausted ? (headers.get('x-ratelimit-reset') ?? headers.get('ratelimit-reset')) : null;
  const waits = [
    /^\d+$/.test(retryAfter ?? '') ? Number(retryAfter) * 1000 : Date.parse(retryAfter ?? '') - serverNow,
    Number(reset ?? NaN) * 1000 - serverNow,
  ].filter(Number.isFinite);
  return waits.length === 0 ? UNTIMED_LIMIT_MS : Math.min(LONGEST_LIMIT_MS, Math.max(1000, ...waits));
}

export interface RetryOptions {
  readonly clock: Clock;
  /** The most time to spend waiting between attempts. */
  readonly maxWaitMs: number;
  readonly signal?: AbortSignal;
  readonly onWait?: (error: ForgeError, ms: number) => void;
}

const ATTEMPTS = 5;

/** A write that got no answer may have landed, so `attempt` must begin by reading what is there. */
export async function withRetries<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T> {
  let leftMs = options.maxWaitMs;
  for (let count = 1; ; count++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof ForgeError) || error.retryInMs === undefined) throw error;
      const waitMs = Math.max(error.retryInMs, backoff(count, 1000, 30_000));
      if (count === ATTEMPTS || waitMs > leftMs) throw error;
      leftMs -= waitMs;
      options.onWait?.(error, waitMs);
      await options.clock.sleep(waitMs, options.signal);
      options.signal?.throwIfAborted();
    }
  }
}
