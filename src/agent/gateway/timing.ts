// The times of an agent's requests to a gateway. The hub counts a cluster as silent after four heartbeat periods, so
// each wait here is a part of that.
import { GitError } from '../../git/errors.js';
import { backoff, jitter } from '../../runtime/backoff.js';
import type { Clock } from '../../runtime/clock.js';
import { PossibleGatewayError, RetryAfter } from './errors.js';

/** Many load balancers give up on a response after 30 s, so even a longer period has a poll this often. */
export const LONGEST_POLL_MS = 25_000;

const FIRST_RETRY_MS = 250;
/** For a refused key, which needs a person, and for a URL that is not known to be a gateway yet. */
const SLOW_RETRY_MS = 20_000;
/** So that one wrong header, or a maintenance page, cannot keep a site away for long once the hub is back. */
const LONGEST_RETRY_AFTER = { periods: 3, ms: 55_000 };

export interface PollTiming {
  readonly holdMs: number;
  /** An answer that is this much later than the hold is overdue. */
  readonly graceMs: number;
  /** The time between two spare polls, while every answer is overdue. */
  readonly spareMs: number;
  /** A poll is given up this long after its hold. */
  readonly giveUpMs: number;
}

export function pollTiming(periodMs: number): PollTiming {
  const holdMs = Math.max(1000, Math.floor(Math.min(periodMs, LONGEST_POLL_MS) / 1000) * 1000);
  return {
    holdMs,
    graceMs: Math.max(1000, holdMs / 4),
    spareMs: Math.max(1500, holdMs * 0.75),
    giveUpMs: Math.min(Math.max(4 * holdMs, 8000), 30_000),
  };
}

/** The wait after some failures in a row. It stays under one period, however long the outage, unless the server asks. */
export function retryDelayMs(failures: number, error: unknown, periodMs: number, clock: Pick<Clock, 'random'>): number {
  const { reason, cause } = error instanceof GitError ? error : { reason: undefined, cause: undefined };
  const isSlow = reason === 'Unauthorized' || error instanceof PossibleGatewayError;
  const longestMs = isSlow ? SLOW_RETRY_MS : pollTiming(periodMs).spareMs;
  const ownMs = jitter(backoff(failures, FIRST_RETRY_MS, longestMs), clock);
  if (!(cause instanceof RetryAfter)) return ownMs;
  const mostMs = Math.min(LONGEST_RETRY_AFTER.periods * periodMs, LONGEST_RETRY_AFTER.ms);
  return Math.max(ownMs, Math.min(cause.ms * (1 + 0.2 * clock.random()), mostMs));
}

/** Whether the error says only that the gateway, or the git host behind it, cannot be reached for now. */
export function isOutage(error: unknown): boolean {
  return error instanceof GitError && error.reason === 'Unreachable';
}
