/** Enough for the tip, the last good source and the Rollouts' older ones to take turns. */
const LOADS_KEPT = 6;

/** A cache that holds what the last few loads used, and nothing else. */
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
