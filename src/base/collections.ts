/** Gets the value under `key`. If there is none, calls `make` and stores the result first. */
export function ensure<Key, Value>(
  map: { get(key: Key): Value | undefined; set(key: Key, value: Value): unknown },
  key: Key,
  make: () => Value,
): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) ensure(groups, keyOf(item), (): Item[] => []).push(item);
  return groups;
}

/**
 * `flatMap` for very long lists, such as one item for each cluster and resource. On Node 20 the built-in takes four
 * times as long as this loop. On Node 24 they are equal, so remove this when Node 20 is dropped.
 */
export function concatenated<Item, Part>(items: Iterable<Item>, partsOf: (item: Item) => readonly Part[]): Part[] {
  const all: Part[] = [];
  for (const item of items) for (const part of partsOf(item)) all.push(part);
  return all;
}

export function sum(numbers: Iterable<number>): number {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}

/**
 * A cache that drops every entry that was not used between two calls of `sweep`, so that it cannot grow without bound.
 */
export class SweptCache<Value> {
  #current = new Map<string, Value>();
  #previous = new Map<string, Value>();

  get(key: string, make: () => Value): Value {
    return ensure(this.#current, key, () => this.#previous.get(key) ?? make());
  }

  /** The values that were asked for since the last `sweep`. */
  used(): Iterable<Value> {
    return this.#current.values();
  }

  sweep(): void {
    this.#previous = this.#current;
    this.#current = new Map();
  }
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce(
    (first, time) => (first === undefined || (time !== undefined && time < first) ? time : first),
    undefined,
  );
}
