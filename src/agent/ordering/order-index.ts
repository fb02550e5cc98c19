import { type ResourceKey, identityOf, keyOf, refOf } from '../../api/kubernetes/identity.js';
import { type OrderEntry, type Wave, compareWaves } from '../../api/protocol/order.js';
import { ensure, groupBy } from '../../base/collections.js';
import type { DesiredObject, DesiredState } from '../desired/desired-state.js';

/** A resource that takes part in the order. It has no object yet if the hub holds it, and a Job may have several. */
export interface Ordered {
  readonly key: ResourceKey;
  readonly entry: OrderEntry;
  readonly objects: readonly DesiredObject[];
}

/** The later shares of a Job have names of their own. */
function resourceKeyOf({ workKey, work: { manifest, share } }: DesiredObject): ResourceKey {
  return share ? keyOf({ ...refOf(manifest), name: share.job }) : workKey;
}

function withoutNamespace(key: ResourceKey): ResourceKey {
  const { group, kind, name } = identityOf(key);
  return `${group}/${kind}//${name}`;
}

const indexes = new WeakMap<DesiredState, OrderIndex>();

/** The order that a work commit gives, matched with its Works. */
export class OrderIndex {
  readonly #byKey: ReadonlyMap<ResourceKey, Ordered>;
  readonly #byChart: ReadonlyMap<ResourceKey | undefined, Ordered[]>;
  readonly #byUnit = new Map<string, (Ordered & { wave: Wave })[]>();
  #byClusterScopedKey: ReadonlyMap<ResourceKey, Ordered> | undefined;

  /** Undefined if the commit orders nothing. */
  static of(state: DesiredState): OrderIndex | undefined {
    const { order } = state.snapshot;
    return order?.size ? ensure(indexes, state, () => new OrderIndex(state, order)) : undefined;
  }

  private constructor({ objects }: DesiredState, order: ReadonlyMap<ResourceKey, OrderEntry>) {
    const listed = groupBy(objects.values(), resourceKeyOf);
    const all = [...order].map(([key, entry]) => ({ key, entry, objects: listed.get(key) ?? [] }));
    this.#byKey = new Map(all.map((each) => [each.key, each]));
    this.#byChart = groupBy(all, ({ entry }) => entry.partOf);
    for (const each of all) {
      const { wave } = each.entry;
      if (wave && !wave.isPassive) ensure(this.#byUnit, wave.unit, () => []).push({ ...each, wave });
    }
    for (const members of this.#byUnit.values()) members.sort((a, b) => compareWaves(a.wave, b.wave));
  }

  entryOf(desired: DesiredObject): OrderEntry | undefined {
    return this.#byKey.get(resourceKeyOf(desired))?.entry;
  }

  /** For an object whose Work is gone. Its key lacks the namespace if the hub guessed the kind's scope wrong. */
  ofDropped(key: ResourceKey): Ordered | undefined {
    if (this.#byKey.has(key) || identityOf(key).namespace !== '') return this.#byKey.get(key);
    this.#byClusterScopedKey ??= new Map([...this.#byKey].map(([each, value]) => [withoutNamespace(each), value]));
    return this.#byClusterScopedKey.get(key);
  }

  /** The resource of that key, or all those of that Chart. */
  membersOf(key: ResourceKey): Ordered[] {
    const own = this.#byKey.get(key);
    return [...(own ? [own] : []), ...(this.#byChart.get(key) ?? [])];
  }

  /** The resources of a unit that later waves wait for, earliest wave first. */
  wavesOf(unit: string): readonly (Ordered & { wave: Wave })[] {
    return this.#byUnit.get(unit) ?? [];
  }
}
