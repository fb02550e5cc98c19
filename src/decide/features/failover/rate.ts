import { TokenBucket } from '../../../base/token-bucket.js';
import type { PassContext } from '../../model/context.js';
import type { StageEffects } from '../../model/stage.js';

const MINUTE = 60_000;
const DEFAULT_EVICTIONS_PER_MINUTE = 30;
/**
 * Evictions that had to wait are released in batches this far apart, so that each does not cost a commit of its own.
 */
const BATCH_MS = 10_000;

/** The token bucket that limits evictions, after `requests` of them have asked for a token in this pass. */
function bucketAfter(
  requests: number,
  { ledger, source, now }: PassContext,
): { bucket: TokenBucket; hasRefused: boolean } {
  const refillMs = Math.floor(MINUTE / (source.fleet.evictionsPerMinute ?? DEFAULT_EVICTIONS_PER_MINUTE));
  // The stored time is capped, so that a hub whose clock was far ahead does not block evictions until then.
  const fullAt = ledger.evictionsPaidAt === undefined ? undefined : Math.min(ledger.evictionsPaidAt, now + MINUTE);
  const bucket = new TokenBucket(refillMs, MINUTE, fullAt);
  let granted = 0;
  while (granted < requests && bucket.take(now)) granted++;
  return { bucket, hasRefused: granted < requests };
}

/**
 * Whether one more eviction may go ahead. Up to a minute's worth may go at once, and after that they go at a steady
 * rate.
 */
export function isEvictionAllowed(earlierRequests: number, context: PassContext): boolean {
  return !bucketAfter(earlierRequests + 1, context).hasRefused;
}

/**
 * Records the tokens that this pass has used. If an eviction had to wait, wakes the hub when there is a token again.
 */
export function recordEvictionRate(context: PassContext, requests: number): StageEffects {
  const { bucket, hasRefused } = bucketAfter(requests, context);
  const wakeAt = hasRefused ? Math.max(bucket.nextTokenAt(context.now), context.now + BATCH_MS) : undefined;
  return { records: { evictionsPaidAt: bucket.fullAt }, wakeAt };
}
