import type { IncomingHttpHeaders } from 'node:http';

/** How long to back off after a rate-limit response that names no time. GitHub's documentation asks for a minute. */
export const DEFAULT_RETRY_AFTER_MS = 60_000;

/** Whether the response asks the client to slow down. GitHub uses 403 for this, as well as 429. */
export function isThrottled(status: number, headers: IncomingHttpHeaders): boolean {
  return status === 429 || ((status === 403 || status === 503) && headers['retry-after'] !== undefined);
}

/**
 * The server's time, or `now` if it sent none. Dates in headers are compared with this, as an edge site's clock may be
 * far off.
 */
export function serverTime(headers: IncomingHttpHeaders, now: number): number {
  return Date.parse(headers.date ?? '') || now;
}

/** The wait that `Retry-After` asks for, in seconds or as a date. Undefined if the header is missing or malformed. */
export function retryAfterMs(headers: IncomingHttpHeaders, now: number): number | undefined {
  const value = headers['retry-after']?.trim() ?? '';
  if (/^\d+$/.test(value)) return Number(value) * 1000;
  // An HTTP date starts with the weekday. Date.parse alone would also accept "-1".
  const date = /^[a-z]/i.test(value) ? Date.parse(value) : NaN;
  return Number.isNaN(date) ? undefined : Math.max(0, date - serverTime(headers, now));
}
