import type { Clock } from '../runtime/clock.js';

/** Measures how long each phase of one step takes, including its waits for git. Retries add to the same totals. */
export class StepTimer {
  readonly #spent = { readMs: 0, decideMs: 0, publishMs: 0 };
  #last: number;
  #hasDecided = false;

  constructor(private readonly clock: Pick<Clock, 'elapsed'>) {
    this.#last = clock.elapsed();
  }

  /** Undefined if the step found nothing to decide. */
  get times(): Readonly<Record<string, number>> | undefined {
    return this.#hasDecided ? this.#spent : undefined;
  }

  /** Adds the time since the previous call to `phase`. */
  finished(phase: 'read' | 'decide' | 'publish'): void {
    const now = this.clock.elapsed();
    this.#spent[`${phase}Ms`] += Math.round(now - this.#last);
    this.#last = now;
    this.#hasDecided ||= phase === 'decide';
  }
}
