const MAX_INSTRUCTIONS = 20_000_000;
const STRING_BYTES_PER_INSTRUCTION = 4 * 1024;
const BLOCK_BYTES_PER_INSTRUCTION = 16 * 1024;
const ALLOCATED_BYTES_PER_INSTRUCTION = 64;

/**
 * Thrown to end a Lua call. As a JavaScript exception it bypasses Lua's error handling, so a script cannot catch it
 * with `pcall`.
 */
export class LimitExceeded extends Error {}

/**
 * Limits the work of one Lua call. Work is counted in instructions and not in time, so that every machine gives the
 * same result.
 */
export class InstructionBudget {
  #spent = 0;
  #longestString = 0;
  #largestBlock = 0;

  reset(): void {
    this.#spent = this.#longestString = this.#largestBlock = 0;
  }

  /**
   * Adds `cost` instructions to the total, and throws once the budget is spent. JavaScript functions that a script
   * calls, such as the pattern matcher, use this to charge for their own work.
   */
  spend(cost: number): void {
    this.#spent += cost;
    if (this.#spent > MAX_INSTRUCTIONS) {
      throw new LimitExceeded(
        `the script used up its ${MAX_INSTRUCTIONS / 1e6} million instructions. Look for an endless loop`,
      );
    }
  }

  /**
   * Charges for VM instructions. One instruction can compare whole strings or copy the whole stack, so each costs more
   * once the script has allocated large blocks.
   */
  executed(instructions: number): void {
    const extra = this.#longestString / STRING_BYTES_PER_INSTRUCTION + this.#largestBlock / BLOCK_BYTES_PER_INSTRUCTION;
    this.spend(instructions * Math.max(1, extra));
  }

  /** Charges for an allocation. This must not throw, because the VM may be halfway through moving its stack. */
  allocated(bytes: number, isString: boolean): void {
    this.#spent += bytes / ALLOCATED_BYTES_PER_INSTRUCTION;
    if (isString) this.#longestString = Math.max(this.#longestString, bytes);
    else this.#largestBlock = Math.max(this.#largestBlock, bytes);
  }
}
