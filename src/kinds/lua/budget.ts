const MAX_INSTRUCTIONS = 20_000_000;
const STRING_BYTES_PER_INSTRUCTION = 4 * 1024;
const BLOCK_BYTES_PER_INSTRUCTION = 16 * 1024;
const ALLOCATED_BYTES_PER_INSTRUCTION = 64;

/** Ends a call. It unwinds past Lua's own error handling, so no `pcall` sees it. */
export class LimitExceeded extends Error {}

/** The work that one call may do. */
export class InstructionBudget {
  #spent = 0;
  #longestString = 0;
  #largestBlock = 0;

  reset(): void {
    this.#spent = this.#longestString = this.#largestBlock = 0;
  }

  /** For work done outside the VM, in the equivalent of instructions. */
  spend(cost: number): void {
    this.#spent += cost;
    if (this.#spent > MAX_INSTRUCTIONS) {
      throw new LimitExceeded(
        `it used up its ${MAX_INSTRUCTIONS / 1e6} million instructions. Look for an endless loop`,
      );
    }
  }

  /** One instruction can compare whole strings or copy the whole stack, so each costs more once those are large. */
  executed(instructions: number): void {
    const extra = this.#longestString / STRING_BYTES_PER_INSTRUCTION + this.#largestBlock / BLOCK_BYTES_PER_INSTRUCTION;
    this.spend(instructions * Math.max(1, extra));
  }

  /** Never throws: the VM may be halfway through moving its stack. */
  allocated(bytes: number, isString: boolean): void {
    this.#spent += bytes / ALLOCATED_BYTES_PER_INSTRUCTION;
    if (isString) this.#longestString = Math.max(this.#longestString, bytes);
    else this.#largestBlock = Math.max(this.#largestBlock, bytes);
  }
}
