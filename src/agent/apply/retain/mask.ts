import { type Pointer, endsHere, pointersBelow } from '../../../api/kubernetes/ignored-fields.js';
import { type Json, isObject } from '../../../base/json.js';

/**
 * A value without its ignored fields. A map that has nothing else goes too, so that the result is the same whether or
 * not someone has set such a field.
 */
export function masked(value: Json | undefined, pointers: readonly Pointer[]): Json | undefined {
  if (pointers.length === 0) return value;
  if (endsHere(pointers)) return undefined;
  if (Array.isArray(value)) {
    return value.flatMap((item, index) => {
      const below = pointersBelow(pointers, index);
      return endsHere(below) ? [] : [masked(item, below) ?? {}];
    });
  }
  if (!isObject(value)) return value;
  const rest = Object.entries(value)
    .map(([key, child]) => [key, masked(child, pointersBelow(pointers, key))] as const)
    .filter(([, child]) => child !== undefined);
  return rest.length > 0 ? Object.fromEntries(rest) : undefined;
}
