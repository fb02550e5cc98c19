/** Makes the hub take another step when some work has ended that an earlier step left running, such as a render. */
export class BackgroundWork {
  #ended = 0;

  constructor(private readonly wake: () => void) {}

  /** Changes whenever some work has ended, so that the next step does not count as idle. */
  get ended(): number {
    return this.#ended;
  }

  readonly noteEnd = (): void => {
    this.#ended++;
    this.wake();
  };
}
