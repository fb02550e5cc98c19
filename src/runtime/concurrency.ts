import type { Clock } from './clock.js';

/** Requests in flight. A loopback API server gets no faster beyond this. */
const CONCURRENCY = 16;

/** Runs `task` on each item, several at a time, starting none once `stop` says so. `task` must not throw. */
export async function inParallel<Item>(
  items: readonly Item[],
  stop: () => boolean,
  task: (item: Item) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) if (!stop()) await task(item);
  };
  await Promise.all(Array.from({ length: Math.min(CONCURRENCY, items.length) }, worker));
}

/** Wakes one sleeping loop. A ring while it is busy cuts its next wait short. */
export class Bell {
  #rung = false;
  #waiting: AbortController | undefined;

  constructor(private readonly clock: Clock) {}

  fire(): void {
    this.#rung = true;
    this.#waiting?.abort();
  }

  async wait(ms: number, signal: AbortSignal): Promise<void> {
    if (!this.#rung && !signal.aborted && ms > 0) {
      const waiting = (this.#waiting = new AbortController());
      const stop = (): void => waiting.abort();
      signal.addEventListener('abort', stop);
      await this.clock.sleep(ms, waiting.signal);
      signal.removeEventListener('abort', stop);
    }
    this.#rung = false;
  }
}

/** Runs `task` with a signal that aborts after `ms` on this clock. */
export async function withTimeout<Result>(
  ms: number,
  clock: Clock,
  task: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const limit = new AbortController();
  const done = new AbortController();
  void clock.sleep(ms, done.signal).then(() => {
    if (!done.signal.aborted) limit.abort(new Error(`No answer within ${Math.round(ms)} ms`));
  });
  try {
    return await task(limit.signal);
  } finally {
    done.abort();
  }
}
