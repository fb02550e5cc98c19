/**
 * How many loads an unused entry survives. The hub loads several versions of the source in turn: the newest commit, the
 * last valid commit, and the version that each Rollout last completed. An entry must last until its version is loaded
 * again.
 */
const LOADS_KEPT = 6;

/**
 * A cache that drops an entry once it has gone unused for several loads of the source. Call `endLoad` after each load.
 */
export class LoadCache<Value> {
  readonly #entries = new Map<string, { readonly value: Value; usedIn: number }>();
  #load = 0;

  get(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    if (entry) entry.usedIn = this.#load;
    return entry?.value;
  }

  set(key: string, value: Value): void {
    this.#entries.set(key, { value, usedIn: this.#load });
  }

  endLoad(): void {
    this.#load++;
    for (const [key, { usedIn }] of this.#entries) if (this.#load - usedIn > LOADS_KEPT) this.#entries.delete(key);
  }
}
