import { type Cause, MINUTE, isDue, outranks } from './cause.js';

/** A cause outlasts its last sighting by this much, which covers a pod that is replaced and has yet to fail again. */
const LINGER_MS = 45_000;
/** Causes that take turns, such as two exit codes, change places no more often than this. */
const TURN_MS = 15 * MINUTE;
const MOST_EARLIER = 8;

/** Picks one cause from each lookup's, and keeps to it for as long as it is true. Each change costs a push. */
export class SteadyCause {
  #current: Cause | undefined;
  #seenAt = 0;
  #isConfirmed = false;
  #earlier: readonly string[] = [];

  get current(): Cause | undefined {
    return this.#current;
  }

  restore(cause: Cause, now: number): void {
    [this.#current, this.#seenAt] = [cause, now];
  }

  /** A cause that is not due yet can bear out the current one, but not replace it. */
  update(causes: readonly Cause[], now: number, wallNow: number): void {
    const current = this.#current;
    const same = current && causes.find(({ message }) => current.message.startsWith(message));
    this.#isConfirmed = same !== undefined;
    if (current && same) [this.#current, this.#seenAt] = [{ ...same, message: current.message }, now];
    const best = causes.find((cause) => isDue(cause, wallNow));
    if (best && (!current || this.#yieldsTo(best, current, now))) {
      if (current) this.#earlier = [current.message, ...this.#earlier].slice(0, MOST_EARLIER);
      [this.#current, this.#seenAt, this.#isConfirmed] = [best, now, true];
    } else if (!best && now - this.#seenAt > LINGER_MS) {
      this.#current = undefined;
    } else if (current && !same && best?.holdMs !== undefined) {
      this.#current = { ...current, holdMs: best.holdMs };
    }
  }

  dropUnconfirmed(): void {
    if (!this.#isConfirmed) this.#current = undefined;
  }

  #yieldsTo(next: Cause, current: Cause, now: number): boolean {
    if (current.message.startsWith(next.message)) return false;
    const isBack = this.#earlier.includes(next.message);
    if (this.#isConfirmed) return !isBack && (outranks(next, current) || next.message.startsWith(current.message));
    if (!isBack || next.message.startsWith(current.message)) return true;
    const takesTurns = next.reason === current.reason || (next.holdMs !== undefined && current.holdMs !== undefined);
    return now - this.#seenAt > (takesTurns ? TURN_MS : LINGER_MS);
  }
}
