export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
/** The date at which every history begins. */
export const START_TIME = Date.parse('2030-01-01T00:00:00Z');

export interface Timer {
  readonly at: number;
  /** Set this to undefined to cancel the timer. */
  run: (() => void) | undefined;
}

/**
 * Resolves when the microtask queue is empty: Node runs a `nextTick` that a microtask queued only after all microtasks.
 */
const promisesSettled = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/**
 * The virtual clock. It runs one event, waits for the resulting promises to settle, and jumps to the next event. Node's
 * event loop never turns meanwhile, so real I/O cannot affect a run: code that awaits real I/O hangs in every replay.
 */
export class Scheduler {
  /** Milliseconds since the history began. */
  now = 0;
  events = 0;
  /** Sorted with the earliest timer last. There are only a few dozen, so an array is faster than a heap. */
  readonly #timers: Timer[] = [];

  after(ms: number, run: () => void): Timer {
    const timer = { at: this.now + ms, run };
    const timers = this.#timers;
    let index = timers.length;
    for (; index > 0 && timers[index - 1].at <= timer.at; index--) timers[index] = timers[index - 1];
    timers[index] = timer;
    return timer;
  }

  /** `afterEach` may throw, to end the run. */
  async runFor(ms: number, afterEach: () => Promise<void> | undefined, isOver?: () => boolean): Promise<void> {
    const end = this.now + ms;
    for (let timer; ;) {
      await promisesSettled();
      const checking = afterEach();
      if (checking) await checking;
      if (isOver?.()) return;
      do timer = this.#timers.at(-1)?.at <= end ? this.#timers.pop() : undefined;
      while (timer && !timer.run);
      if (!timer) break;
      this.now = timer.at;
      this.events++;
      timer.run();
    }
    this.now = end;
  }
}
