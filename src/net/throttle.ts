import type { IncomingHttpHeaders } from 'node:http';
import type { Clock } from '../runtime/clock.js';
import { NetworkError } from './errors.js';
import { DEFAULT_RETRY_AFTER_MS, isThrottled, retryAfterMs } from './retry-after.js';

/** Caps `Retry-After`, so that one wrong header cannot cut a site off for days. */
const MAX_PAUSE_MS = 15 * 60_000;

/** Tracks which origins are rate-limiting us, and until when. */
export class Throttle {
  readonly #pausedUntil = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  /**
   * Throws if the origin has asked us to pause and that time has not passed. It does not wait, because a push that was
   * sent minutes later would carry a decision made from stale data.
   */
  check(origin: string): void {
    const seconds = Math.ceil(((this.#pausedUntil.get(origin) ?? -Infinity) - this.clock.elapsed()) / 1000);
    if (seconds > 0) {
      const message = `${origin} is rate-limiting requests. Nothing is sent for another ${seconds} s.`;
      throw new NetworkError('Unreachable', message);
    }
    this.#pausedUntil.delete(origin);
  }

  /** Pauses the origin if this response asks for that. */
  record(origin: string, status: number, headers: IncomingHttpHeaders): void {
    if (!isThrottled(status, headers)) return;
    const pauseMs = retryAfterMs(headers, this.clock.now()) ?? DEFAULT_RETRY_AFTER_MS;
    const until = this.clock.elapsed() + Math.min(pauseMs, MAX_PAUSE_MS);
    this.#pausedUntil.set(origin, Math.max(until, this.#pausedUntil.get(origin) ?? until));
  }
}
