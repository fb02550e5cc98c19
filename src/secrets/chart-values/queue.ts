/** These run beside the builds of a new commit, which have a limit of their own. */
const CONCURRENCY = 2;

export interface Task {
  /** No two tasks with one key run at the same time. */
  readonly key: string;
  /** Lower numbers start first. */
  readonly priority: number;
  /** Must not throw. */
  readonly run: () => Promise<void>;
}

/** Runs a few tasks at a time. Each decision replaces the waiting ones, so a task that it no longer needs never runs. */
export class TaskQueue {
  #waiting: Task[] = [];
  readonly #running = new Map<string, Promise<void>>();

  constructor(private readonly onDone: (task: Task) => void) {}

  get size(): number {
    return this.#waiting.length + this.#running.size;
  }

  get hasWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  replace(tasks: readonly Task[]): void {
    this.#waiting = tasks.filter(({ key }) => !this.#running.has(key)).sort((a, b) => a.priority - b.priority);
    this.#startMore();
  }

  async settled(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running.values());
  }

  #startMore(): void {
    for (const task of this.#waiting.splice(0, CONCURRENCY - this.#running.size)) {
      const done = task.run().then(() => {
        this.#running.delete(task.key);
        this.#startMore();
        this.onDone(task);
      });
      this.#running.set(task.key, done);
    }
  }
}
