/**
 * The hub alternates between loading the newest commit, the last good commit and the Rollouts' stable revisions.
 * Entries must outlive one round of those.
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
