import { ensure } from '../../base/collections.js';

const TICK_MS = 25;

/** Runs tasks at a bounded rate. Keys take turns, so a key with many tasks delays another by one task at a time. */
export class FairQueue {
  readonly #byKey = new Map<string, Set<() => void>>();
  #left = 0;
  #timer?: NodeJS.Timeout;

  constructor(private readonly perSecond: number) {}

  /** Returns a function that withdraws the task. */
  add(key: string, task: () => void): () => void {
    const tasks = ensure(this.#byKey, key, () => new Set()).add(task);
    this.#run();
    return () => {
      if (tasks.delete(task) && tasks.size === 0) this.#byKey.delete(key);
    };
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#byKey.clear();
  }

  #run(): void {
    if (this.#byKey.size > 0 && !this.#timer) this.#startTick();
    // A key that is set again goes to the end of the map, and this loop reaches it there.
    for (const [key, tasks] of this.#byKey) {
      const [task] = tasks;
      if (this.#left <= 0 || !task) return;
      this.#left--;
      tasks.delete(task);
      this.#byKey.delete(key);
      if (tasks.size > 0) this.#byKey.set(key, tasks);
      task();
    }
  }

  #startTick(): void {
    this.#left = Math.ceil((this.perSecond * TICK_MS) / 1000);
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#run();
    }, TICK_MS);
  }
}
