/**
 * A seeded random number generator (sfc32). Each simulated component has its own stream, so that an extra draw in one
 * does not shift the others.
 */
export class Random {
  #a: number;
  #b = 0x811c9dc5;
  #c: number;
  #d = 1;

  constructor(seed: number, stream: string) {
    for (const letter of stream) this.#b = Math.imul(this.#b ^ letter.charCodeAt(0), 0x01000193);
    this.#a = seed | 0;
    this.#c = Math.floor(seed / 2 ** 32);
    for (let round = 0; round < 15; round++) this.next();
  }

  /** In [0, 1). */
  next(): number {
    const result = (((this.#a + this.#b) | 0) + this.#d) | 0;
    this.#d = (this.#d + 1) | 0;
    this.#a = this.#b ^ (this.#b >>> 9);
    this.#b = (this.#c + (this.#c << 3)) | 0;
    this.#c = (((this.#c << 21) | (this.#c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  }

  /** A whole number, both ends included. */
  between(low: number, high: number): number {
    return low + Math.floor(this.next() * (high - low + 1));
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)];
  }

  weighted<Item>(items: readonly Item[], weightOf: (item: Item) => number): Item {
    let left = this.next() * items.reduce((total, item) => total + weightOf(item), 0);
    return items.find((item) => (left -= weightOf(item)) < 0) ?? items[0];
  }

  /** A random subset with at least one item. */
  some<Item>(items: readonly Item[]): Item[] {
    const sure = this.pick(items);
    return items.filter((item) => item === sure || this.chance(0.35));
  }
}
