// Timeouts that run on the injected Clock. `AbortSignal.timeout` is not used, because it runs on real time, which tests
// and the simulation cannot advance. Nor is `AbortSignal.any`: on Node 20 each call leaks memory for as long as the
// parent signal lives, and ours lives as long as the process.
import { type Clock, WAKE_UP } from './clock.js';

export class TimeoutError extends Error {
  override readonly name = 'TimeoutError';

  constructor(ms: number) {
    super(`The request timed out after ${Math.round(ms)} ms`);
  }
}

/** What `waitAtMost` resolves to when the time runs out. */
export const TIMED_OUT = Symbol('timed out');

/** Settles like `promise`, or resolves to `TIMED_OUT` after `ms`. The work behind the promise is not cancelled. */
export function waitAtMost<Result>(
  ms: number,
  clock: Pick<Clock, 'sleep'>,
  promise: Promise<Result>,
): Promise<Result | typeof TIMED_OUT> {
  const timer = new AbortController();
  const expiry = clock.sleep(ms, timer.signal).then((): typeof TIMED_OUT => TIMED_OUT);
  return Promise.race([promise, expiry]).finally(() => timer.abort(WAKE_UP));
}

/**
 * Runs `task` with a signal that aborts with a `TimeoutError` after `ms`, or with the reason of `parent` when that
 * aborts. The task must honour the signal. Once the task has settled the signal never aborts, so a socket that was
 * opened with the signal can safely outlive the task.
 */
export async function withTimeout<Result>(
  ms: number,
  clock: Pick<Clock, 'sleep'>,
  task: (signal: AbortSignal) => Promise<Result>,
  parent?: AbortSignal,
): Promise<Result> {
  parent?.throwIfAborted();
  const limit = new AbortController();
  const timer = new AbortController();
  const forwardAbort = (): void => limit.abort(parent?.reason);
  parent?.addEventListener('abort', forwardAbort);
  void clock.sleep(ms, timer.signal).then(() => {
    if (!timer.signal.aborted) limit.abort(new TimeoutError(ms));
  });
  try {
    return await task(limit.signal);
  } finally {
    timer.abort(WAKE_UP);
    parent?.removeEventListener('abort', forwardAbort);
  }
}
