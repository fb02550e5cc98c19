/**
 * Remembers a function's result for each argument object, for as long as that object lives. Sources, templates and
 * lists of Works are never mutated and mostly survive from one decision to the next, so what is derived from them stays
 * valid.
 */
export function cachedPerObject<Key extends object, Value>(derive: (key: Key) => Value): (key: Key) => Value {
  const results = new WeakMap<Key, Value>();
  return (key) => {
    let result = results.get(key);
    if (result === undefined) results.set(key, (result = derive(key)));
    return result;
  };
}
