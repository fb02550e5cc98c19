// Whoever changes one field of an atomic list or map takes over all of it. So where an ignored field lies within such a
// value, ownership says nothing about drift, and the rest of the value has to be compared instead.
import { type Pointer, endsHere, pointersBelow } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, valueAt } from '../../../base/json.js';
import { masked } from './mask.js';
import { type Ownership, indexAt } from './ownership.js';

/**
 * Yields the FieldsV1 path of each list or map that has ignored fields within it. If it is atomic, its value without
 * those fields comes with it.
 */
export function* sharedValues(
  value: Json | undefined,
  pointers: readonly Pointer[],
  ownership: Ownership,
  path = '',
): Generator<[path: string, rest: Json | undefined]> {
  if (pointers.length === 0 || endsHere(pointers) || (value !== undefined && typeof value !== 'object')) return;
  const { steps } = ownership;
  if (path) yield [path, steps.length === 0 ? masked(value, pointers) : undefined];
  const list = Array.isArray(value) ? value : [];
  for (const step of steps) {
    const name = step.startsWith('f:') ? step.slice(2) : indexAt(list, step);
    const child = typeof name === 'string' ? valueAt(value, name) : list[name];
    yield* sharedValues(child, pointersBelow(pointers, name), ownership.below(step), `${path}/${step}`);
  }
}
