/** A long computation, which yields wherever it may be interrupted. */
export type Steps<Result> = Generator<void, Result, void>;

const SLICE_MS = 10;

export function atOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Lets the rest of the process run every few milliseconds. */
export async function inSlices<Result>(
  steps: Steps<Result>,
  clock: { elapsed(): number; sleep(ms: number): Promise<void> },
): Promise<Result> {
  for (let since = clock.elapsed(); ;) {
    const step = steps.next();
    if (step.done) return step.value;
    if (clock.elapsed() - since < SLICE_MS) continue;
    await clock.sleep(0);
    since = clock.elapsed();
  }
}
