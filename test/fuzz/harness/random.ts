import { createHash } from 'node:crypto';

/** A seeded random number generator. Each case has its own, so that it can be replayed without the earlier cases. */
export class FuzzRandom {
  #state: number;

  constructor(...seed: (string | number)[]) {
    this.#state = createHash('sha1').update(seed.join(' ')).digest().readInt32BE();
  }

  /** A whole number from 0 to below `bound`. */
  below(bound: number): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return Math.floor((((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32) * bound);
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)];
  }

  /** Calls one of the options at random. */
  choose<Result>(...options: (() => Result)[]): Result {
    return this.pick(options)();
  }

  /** Applies `change` once, and then again with even odds each time. */
  stack<Value>(value: Value, change: (value: Value) => Value): Value {
    const changed = change(value);
    return this.oneIn(2) ? changed : this.stack(changed, change);
  }
}
