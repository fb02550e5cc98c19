import type { IncomingHttpHeaders } from 'node:http';
import { GitError } from '../git/errors.js';
import type { Clock } from '../runtime/clock.js';

/** For a 429 that names no time. */
const DEFAULT_PAUSE_MS = 60_000;
/** One wrong header must not cut a site off for days. */
const LONGEST_PAUSE_MS = 15 * 60_000;

/** Remembers which origins have asked to be left alone, and until when. */
export class Throttle {
  readonly #until = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  /** Throws rather than waits, so that what a caller sends afterwards is decided afresh. */
  check(origin: string): void {
    const seconds = Math.ceil(((this.#until.get(origin) ?? -Infinity) - this.clock.elapsed()) / 1000);
    if (seconds > 0) {
      throw new GitError('Unreachable', `${origin} has asked for a pause. Nothing is sent for another ${seconds} s.`);
    }
    this.#until.delete(origin);
  }

  note(origin: string, status: number, headers: IncomingHttpHeaders): void {
    if (!isThrottled(status, headers)) return;
    const asked = headers['retry-after']?.trim() ?? '';
    // A date is measured against the server's clock, since a site's own may be far off.
    const now = Date.parse(headers.date ?? '') || this.clock.now();
    const ms = /^\d+$/.test(asked) ? Number(asked) * 1000 : /^[a-z]/i.test(asked) ? Date.parse(asked) - now : NaN;
    const until = this.clock.elapsed() + Math.min(Number.isNaN(ms) ? DEFAULT_PAUSE_MS : ms, LONGEST_PAUSE_MS);
    this.#until.set(origin, Math.max(until, this.#until.get(origin) ?? until));
  }
}

/** GitHub also throttles with 403. */
export function isThrottled(status: number, headers: IncomingHttpHeaders): boolean {
  return status === 429 || ((status === 403 || status === 503) && headers['retry-after'] !== undefined);
}
