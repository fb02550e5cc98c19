// The order of init containers, containers and variables changes what a pod does. Reordering a list changes no owner in
// `managedFields`, so the fingerprint does not show it.
import { type Json, type JsonObject, digest, isObject, stringAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { valueAtPath } from './field-set.js';

const ORDERED = ['f:initContainers', 'f:containers', 'f:env'];

/** A hash of the order of our own items in those lists. Undefined if none of the lists has two of them. */
export function itemOrderDigest(object: LiveObject, ourFields: JsonObject | undefined): string | undefined {
  const orders: string[][] = [];
  const walk = (fields: JsonObject, value: Json | undefined): void => {
    for (const [step, below] of Object.entries(fields)) {
      if (!isObject(below) || Object.keys(below).length === 0) continue;
      const child = valueAtPath(value, [step]);
      if (ORDERED.includes(step) && Array.isArray(child)) {
        const names = child.map((item) => stringAt(item, 'name') ?? '');
        const ours = names.filter((name) => Object.hasOwn(below, `k:${JSON.stringify({ name })}`));
        if (ours.length > 1) orders.push(ours);
      }
      walk(below, child);
    }
  };
  walk(ourFields ?? {}, object);
  return orders.length > 0 ? digest(orders) : undefined;
}
