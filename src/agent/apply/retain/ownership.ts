import { type Json, type JsonObject, isObject, sameJson, valueAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { managedFields } from '../managers.js';

/**
 * What all field managers together own at one place in an object. The agent has no schemas, and this tells it what a
 * schema would: the keys of a list, and which values the API server treats as atomic.
 */
export class Ownership {
  static of(object: LiveObject): Ownership {
    const entries = managedFields(object).filter(({ subresource }) => subresource !== 'status');
    return new Ownership(entries.map(({ fieldsV1 }) => fieldsV1).filter(isObject));
  }

  private constructor(private readonly sets: readonly JsonObject[]) {}

  /** The FieldsV1 steps to the owned children, such as `f:spec` or `k:{"name":"app"}`. */
  get steps(): string[] {
    return [...new Set(this.sets.flatMap((set) => Object.keys(set)))].filter((step) => step !== '.');
  }

  /** The fields that identify an element of this list. Undefined if the list is atomic, or nobody owns an element. */
  get listKeys(): string[] | undefined {
    const step = this.steps.find((each) => each.startsWith('k:'));
    return step === undefined ? undefined : Object.keys(keyIn(step));
  }

  below(step: string): Ownership {
    return new Ownership(this.sets.map((set) => set[step]).filter(isObject));
  }

  ofElement(element: Json): Ownership {
    return this.below(this.steps.find((step) => indexAt([element], step) === 0) ?? '');
  }
}

/** The key fields that a `k:` step names, and their values. Empty for any other step. */
export function keyIn(step: string): JsonObject {
  return step.startsWith('k:') ? (JSON.parse(step.slice(2)) as JsonObject) : {};
}

/**
 * The index of the element that a `k:` or `v:` step names, or -1. A manifest may leave out a key field that has a
 * default, such as a port's `protocol`.
 */
export function indexAt(list: readonly Json[], step: string): number {
  if (step.startsWith('v:')) return list.findIndex((item) => sameJson(item, JSON.parse(step.slice(2))));
  if (!step.startsWith('k:')) return -1;
  const key = Object.entries(keyIn(step));
  const exact = list.findIndex((item) => key.every(([name, value]) => sameJson(valueAt(item, name), value)));
  if (exact >= 0) return exact;
  return list.findIndex((item) => isObject(item) && key.every(([name, value]) => sameJson(item[name] ?? value, value)));
}
