import type { HttpResponse } from '../net/http-client.js';
import { DEFAULT_RETRY_AFTER_MS, isThrottled, retryAfterMs, serverTime } from '../net/retry-after.js';

const MIN_WAIT_MS = 1000;
/** No forge's rate-limit window is longer than an hour, so a longer wait is a mistake in the header. */
const MAX_WAIT_MS = 3_600_000;

/**
 * How long to wait if the response reports a rate limit, or else undefined. `message` is the error text in its body.
 */
export function rateLimitWait({ status, headers }: HttpResponse, message: string, now: number): number | undefined {
  // GitHub's headers have the prefix "x-", and GitLab's do not.
  const header = (name: string): unknown => headers[`x-ratelimit-${name}`] ?? headers[`ratelimit-${name}`];
  const isExhausted = header('remaining') === '0';
  const isLimited = isThrottled(status, headers) || (status === 403 && (isExhausted || /rate limit/i.test(message)));
  if (!isLimited) return undefined;

  const untilResetMs = isExhausted ? Number(header('reset')) * 1000 - serverTime(headers, now) : NaN;
  const waits = [retryAfterMs(headers, now) ?? NaN, untilResetMs].filter(Number.isFinite);
  return waits.length === 0 ? DEFAULT_RETRY_AFTER_MS : Math.min(MAX_WAIT_MS, Math.max(MIN_WAIT_MS, ...waits));
}
