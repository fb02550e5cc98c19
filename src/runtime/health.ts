import type { Clock } from './clock.js';
import type { Route } from './http-server.js';

/** Far above any request's timeout, so that only a fault of our own reaches it. */
export const STUCK_AFTER_MS = 15 * 60_000;

/** Tells a loop that hangs from one that rests, fails, or waits for a slow server. */
export class Watchdog {
  #steps = 0;
  #calls = 0;
  #movedAt = 0;
  #waitingSince = 0;
  #waitedMs = 0;

  constructor(private readonly clock: Pick<Clock, 'elapsed'>) {}

  get isStuck(): boolean {
    return this.#steps > 0 && this.#calls === 0 && this.clock.elapsed() - this.#movedAt > STUCK_AFTER_MS;
  }

  /** All the time that was excused so far. Calls that overlap count once. */
  get waitedMs(): number {
    return this.#waitedMs;
  }

  /** The step has got further. */
  markProgress(): void {
    this.#movedAt = this.clock.elapsed();
  }

  async watch<Result>(step: () => Promise<Result>): Promise<Result> {
    this.#steps++;
    this.markProgress();
    try {
      return await step();
    } finally {
      this.#steps--;
    }
  }

  /** For a call that may rightly take hours, and that notices by itself when it stalls. */
  async whileWaiting<Result>(call: () => Promise<Result>): Promise<Result> {
    if (this.#calls++ === 0) this.#waitingSince = this.clock.elapsed();
    try {
      return await call();
    } finally {
      if (--this.#calls === 0) this.#waitedMs += this.clock.elapsed() - this.#waitingSince;
      this.markProgress();
    }
  }
}

export interface HealthState {
  /** A restart would help. */
  readonly isStuck: boolean;
  readonly readiness: { readonly ready: boolean; readonly why: string };
}

export function healthRoutes(vitals: HealthState): Route[] {
  return [
    {
      method: 'GET',
      path: '/healthz',
      handle: () =>
        vitals.isStuck
          ? { status: 503, body: `The loop has not moved for ${STUCK_AFTER_MS / 60_000} minutes.\n` }
          : { status: 200, body: 'ok\n' },
    },
    {
      method: 'GET',
      path: '/readyz',
      handle() {
        const { ready, why } = vitals.readiness;
        return { status: ready ? 200 : 503, body: `${why}\n` };
      },
    },
  ];
}
