import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Clock } from '../../runtime/clock.js';
import { type Job, Limiter, type Outcome } from './limiter.js';
import type { Verb } from './request-groups.js';
import type { ServerFault } from './server-fault.js';

/** What a step read before it was queued is not used after this long in the background. */
const STALE_AFTER_MS = 5000;

/** One step in reconciling an object: reading, writing or removing it. */
export interface Step {
  readonly key: ResourceKey;
  readonly verb: Verb;
  /** The object has already failed or waited for the same Work, so other objects go first. */
  readonly isRetry: boolean;
  /**
   * Must not reject. `isStale` says that the cluster may have changed since the step was made. A step that is returned
   * follows this one, and nothing else touches the object in between.
   */
  run(isStale: boolean): Promise<Outcome | Step>;
  readonly probe?: Job['probe'];
}

/** A reconcile pass, as the steps that it starts see it. They may outlive it. */
export interface Pass {
  readonly number: number;
  /** True once a newer commit has been accepted, or the agent is stopping. */
  shouldStop(): boolean;
}

/** A step that a pass has left running or queued, because the API server is slow. */
export interface Stall {
  readonly key: ResourceKey;
  readonly verb: Verb;
  readonly queuedAt: number;
  /** Why requests like the step's have failed, if any has yet. */
  readonly fault: ServerFault | undefined;
}

export interface TaskListeners {
  /** The object must be reconciled again. */
  interrupted(key: ResourceKey): void;
  /** A step has ended in the background. If `isSuperseded`, it belonged to a commit that is no longer enforced. */
  ended(isSuperseded: boolean): void;
}

interface Task {
  step: Step;
  readonly pass: Pass;
  readonly queuedAt: number;
  /** The object became due again while it had this task. */
  isOutdated: boolean;
  isInBackground: boolean;
  readonly onEnd: () => void;
}

/**
 * Runs at most one step for each object at a time. A pass waits for its steps, except for those that are slow or are
 * queued behind slow ones. These go on in the background, across passes and commits.
 */
export class Tasks {
  readonly limiter: Limiter;
  readonly #tasks = new Map<ResourceKey, Task>();
  #backgroundCount = 0;
  #endWait: (() => void) | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    isThrottled: () => boolean,
    private readonly listeners: TaskListeners,
  ) {
    this.limiter = new Limiter(clock, isThrottled, () => this.#endWait?.());
  }

  get hasStalls(): boolean {
    return this.#backgroundCount > 0;
  }

  stallOf(key: ResourceKey): Stall | undefined {
    const task = this.#tasks.get(key);
    if (!task?.isInBackground) return undefined;
    const { verb } = task.step;
    return { key, verb, queuedAt: task.queuedAt, fault: this.limiter.faultOf(verb, key) };
  }

  stalls(): Stall[] {
    return [...this.#tasks.keys()].flatMap((key) => this.stallOf(key) ?? []);
  }

  /**
   * Resolves when each step has ended or gone to the background. Calls must not overlap. If an object still has an
   * earlier step, its new one is dropped, and the object is reconciled again when the earlier one ends.
   */
  async run(steps: readonly Step[], pass: Pass): Promise<void> {
    const tasks: Task[] = [];
    let ended = 0;
    const onEnd = (): void => void (++ended === tasks.length && this.#endWait?.());
    const queuedAt = this.clock.elapsed();
    for (const step of steps) {
      const earlier = /* mutant: earlier-task */ this.#tasks.get(step.key);
      if (earlier) earlier.isOutdated = true;
      else tasks.push({ step, pass, queuedAt, isOutdated: false, isInBackground: false, onEnd });
    }
    if (tasks.length === 0) return;

    for (const task of tasks) this.#tasks.set(task.step.key, task);
    await new Promise<void>((resolve) => {
      this.#endWait = resolve;
      this.limiter.add(tasks.map((task) => this.#jobFor(task)));
    });
    this.#endWait = undefined;
    for (const task of tasks) {
      if (this.#tasks.get(task.step.key) !== task) continue;
      task.isInBackground = true;
      this.#backgroundCount++;
    }
  }

  /** Drops the steps that have not started. Their objects must be reconciled again. */
  cancelQueued(): void {
    for (const { key } of this.limiter.takeQueued()) {
      const task = this.#tasks.get(key);
      if (task) this.#remove(task);
      this.listeners.interrupted(key);
    }
  }

  /** Drops the queued steps, and resolves when no step is running. */
  async drain(): Promise<void> {
    this.cancelQueued();
    if (this.#tasks.size > 0) await new Promise<void>((resolve) => (this.#onEmpty = resolve));
  }

  #jobFor(task: Task): Job {
    const { step, pass, queuedAt } = task;
    let next: Step | undefined;
    return {
      key: step.key,
      verb: step.verb,
      batch: step.isRetry ? 0 : pass.number,
      probe: step.probe,
      run: async () => {
        const isStale = task.isOutdated || (task.isInBackground && this.clock.elapsed() > queuedAt + STALE_AFTER_MS);
        const outcome = pass.shouldStop() ? 'NotSent' : await step.run(isStale);
        if (typeof outcome === 'string' || !('run' in outcome)) return outcome;
        next = outcome;
        return 'Answered';
      },
      ended: () => {
        const isSuperseded = pass.shouldStop();
        if (next && !isSuperseded) {
          task.step = next;
          this.limiter.add([this.#jobFor(task)]);
        } else {
          this.#remove(task);
          if (isSuperseded || task.isOutdated) this.listeners.interrupted(step.key);
        }
        if (task.isInBackground) this.listeners.ended(isSuperseded);
      },
    };
  }

  #remove(task: Task): void {
    this.#tasks.delete(task.step.key);
    if (task.isInBackground) this.#backgroundCount--;
    else task.onEnd();
    if (this.#tasks.size === 0) this.#onEmpty?.();
  }
}
