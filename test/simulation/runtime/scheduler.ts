export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
/** The date at which every history begins. */
export const START_TIME = Date.parse('2030-01-01T00:00:00Z');

export interface Timer {
  readonly at: number;
  /** Unset it to cancel. */
  run: (() => void) | undefined;
}

/** Node runs a tick that a promise callback asks for only once no such callback is left. */
const promisesSettled = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/**
 * Virtual time. It runs one event, lets every promise that follows from it settle, and jumps to the next. Node's event
 * loop never turns meanwhile, so real I/O cannot slip in: code that waited for some would hang in every replay alike.
 */
export class Scheduler {
  /** Milliseconds since the history began. */
  now = 0;
  events = 0;
  /** The next one is last. There are a few dozen, so a sorted array beats a heap. */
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
