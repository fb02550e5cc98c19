import type { Clock } from './clock.js';
import type { Route } from './http-server.js';

/** Far longer than any request's timeout, so that only a bug in gitmada can stall a loop for this long. */
export const STUCK_AFTER_MS = 15 * 60_000;

/**
 * Detects a hung loop, for the liveness probe. A loop that is idle, failing or waiting for a slow server is not hung.
 */
export class Watchdog {
  #steps = 0;
  #calls = 0;
  #progressAt = 0;
  #waitingSince = 0;
  #waitedMs = 0;

  constructor(private readonly clock: Pick<Clock, 'elapsed'>) {}

  get isStuck(): boolean {
    return this.#steps > 0 && this.#calls === 0 && this.clock.elapsed() - this.#progressAt > STUCK_AFTER_MS;
  }

  /** The total time spent in `whileWaiting`. Overlapping calls count once. */
  get waitedMs(): number {
    return this.#waitedMs;
  }

  /** Restarts the hang timer. A long step calls this as it advances. */
  markProgress(): void {
    this.#progressAt = this.clock.elapsed();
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

  /**
   * Suspends hang detection during `call`. For calls that detect their own stalls and may take hours, such as a large
   * fetch.
   */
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
  /** Whether the main loop has hung. If so the liveness probe fails, and the kubelet restarts the pod. */
  readonly isStuck: boolean;
  readonly readiness: { readonly ready: boolean; readonly why: string };
}

export function healthRoutes(health: HealthState): Route[] {
  return [
    {
      method: 'GET',
      path: '/healthz',
      handle: () =>
        health.isStuck
          ? { status: 503, body: `The main loop has made no progress for ${STUCK_AFTER_MS / 60_000} minutes.\n` }
          : { status: 200, body: 'ok\n' },
    },
    {
      method: 'GET',
      path: '/readyz',
      handle() {
        const { ready, why } = health.readiness;
        return { status: ready ? 200 : 503, body: `${why}\n` };
      },
    },
  ];
}
