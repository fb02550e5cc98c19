import type { Clock } from '../../../src/runtime/clock.js';
import type { Random } from './random.js';
import { START_TIME, type Scheduler, type Timer } from './scheduler.js';

/**
 * A hub or agent process, from start to exit. All its responses and timers are delivered through `after`, so that a
 * fault can freeze or kill it.
 */
export class Process {
  alive = true;
  frozenUntil = 0;
  readonly clock: Clock;
  readonly startedAt: number;
  /** Aborted to simulate SIGTERM. */
  readonly stopping = new AbortController();

  constructor(
    private readonly scheduler: Scheduler,
    random: Random,
    skewMs: () => number,
  ) {
    const startedAt = (this.startedAt = scheduler.now);
    this.clock = {
      now: () => START_TIME + Math.floor(scheduler.now) + skewMs(),
      elapsed: () => scheduler.now - startedAt,
      random: () => random.next(),
      sleep: (ms, signal) => this.#sleep(ms, signal),
    };
  }

  after(ms: number, run: () => void): Timer {
    const deliver = () => {
      const frozenMs = this.frozenUntil - this.scheduler.now;
      if (frozenMs > 0) this.scheduler.after(frozenMs, deliver);
      else if (this.alive) run();
    };
    return this.scheduler.after(ms, deliver);
  }

  /** As with Node's timers, a sleep takes at least a millisecond. */
  #sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = () => {
        timer.run = undefined;
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = this.after(Math.max(1, Math.ceil(ms)), wake);
      signal?.addEventListener('abort', wake);
    });
  }
}
