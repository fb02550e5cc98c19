/** How many later requests of a session may overtake a request. */
export const REPLAY_WINDOW = 256;

/** Takes each counter of a session at most once, in any order within the window, as IPsec does. */
export class ReplayWindow {
  #highest = 0;
  /** Bit n is set if `highest - n` has been taken. Counters start at 1. */
  #taken = 1n;

  take(counter: number): boolean {
    const behind = this.#highest - counter;
    if (behind < 0) {
      const shift = BigInt(Math.min(-behind, REPLAY_WINDOW));
      this.#taken = BigInt.asUintN(REPLAY_WINDOW, this.#taken << shift) | 1n;
      this.#highest = counter;
      return true;
    }
    if (behind >= REPLAY_WINDOW || (this.#taken >> BigInt(behind)) & 1n) return false;
    this.#taken |= 1n << BigInt(behind);
    return true;
  }
}
