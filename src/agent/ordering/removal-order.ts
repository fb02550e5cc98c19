import { type Manifest, type ResourceKey, identityOf, keyOf } from '../../api/kubernetes/identity.js';
import { type OrderEntry, type Wave, allNeedsOf, compareWaves } from '../../api/protocol/order.js';
import { chartOf } from '../../api/source/chart.js';
import { ensure } from '../../base/collections.js';
import { dependencies } from '../../kinds/dependencies.js';
import type { KubeApi } from '../../kube/api.js';
import type { ApplyResult } from '../apply/results.js';
import { CRD, NAMESPACE, groupKindAt, isInterceptor } from '../apply/stages.js';
import type { DesiredObject, DesiredState } from '../desired/desired-state.js';
import { OrderIndex } from './order-index.js';
import { isWaiting } from './wait-reports.js';

/** What a pod can refer to. */
const POD_DEPENDENCIES = ['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim'];
/** A new one does not take the place of an old one, and the hub may be waiting to start the old one elsewhere. */
const NEVER_REPLACED = ['Job.batch', 'CronJob.batch'];

/** What depends-on and sync waves mean for the objects that await removal. Build a new one for each stage. */
export class RemovalOrder {
  readonly #index: OrderIndex | undefined;
  /** For the key of a resource or a Chart: one dropped object that depends on it. */
  readonly #dependents = new Map<ResourceKey, ResourceKey>();
  /** For each unit: a dropped object of its last wave. */
  readonly #last = new Map<string, { key: ResourceKey; wave: Wave }>();
  readonly #waiting: readonly { desired: DesiredObject; exists: boolean }[] = [];
  readonly #usedByLive = new Map<ResourceKey, Promise<ResourceKey[]>>();

  constructor(state: DesiredState, dropped: readonly ResourceKey[], results: ReadonlyMap<ResourceKey, ApplyResult>) {
    const index = (this.#index = OrderIndex.of(state));
    if (!index) return;
    // A Namespace or a CRD goes after its contents, whatever it depends on.
    for (const key of dropped.filter((each) => ![NAMESPACE, CRD].includes(groupKindAt(each)))) {
      const { entry = {} } = index.ofDropped(key) ?? {};
      for (const need of allNeedsOf(entry)) ensure(this.#dependents, need, () => key);
      const { wave } = entry;
      if (!wave || wave.isPassive) continue;
      const last = this.#last.get(wave.unit);
      if (!last || compareWaves(wave, last.wave) > 0) this.#last.set(wave.unit, { key, wave });
    }
    this.#waiting = [...state.objects.values()].flatMap((desired) => {
      const result = results.get(desired.key);
      return result && isWaiting(result.report) ? [{ desired, exists: result.uid !== undefined }] : [];
    });
  }

  /** A dropped object that depends on this one, and so must be gone first. */
  dependentOf(key: ResourceKey): ResourceKey | undefined {
    const ordered = this.#index?.ofDropped(key);
    if (!ordered) return undefined;
    const { partOf = '', wave } = ordered.entry;
    const last = wave && this.#last.get(wave.unit);
    const later = wave && last && compareWaves(last.wave, wave) > 0 ? last.key : undefined;
    return this.#dependents.get(ordered.key) ?? this.#dependents.get(partOf) ?? later;
  }

  /** Whether other deletions may be waiting for this one. */
  mayGoFirst(key: ResourceKey): boolean {
    const entry = this.#index?.ofDropped(key)?.entry;
    return entry !== undefined && (entry.wave !== undefined || allNeedsOf(entry).length > 0);
  }

  /**
   * An object whose update is waiting, and without which this deletion would be half of a change: it takes this object's
   * place, belongs to the same Chart, or still uses this object in the version that is running.
   */
  async waiterNeeding(key: ResourceKey, object: Manifest, kube: KubeApi): Promise<ResourceKey | undefined> {
    if (this.#waiting.length === 0 || NEVER_REPLACED.includes(groupKindAt(key)) || isInterceptor(key)) return undefined;
    const chart = chartOf(object);
    const related = this.#waiting.find(
      ({ desired, exists }) =>
        (chart !== undefined && chartOf(desired.work.manifest) === chart) || (!exists && this.#replaces(desired, key)),
    );
    if (related || !POD_DEPENDENCIES.includes(groupKindAt(key))) return related?.desired.key;
    for (const { desired, exists } of this.#waiting) {
      if (!exists || desired.address?.namespace !== identityOf(key).namespace) continue;
      if ((await this.#usedBy(desired, kube)).includes(key)) return desired.key;
    }
    return undefined;
  }

  #replaces(desired: DesiredObject, key: ResourceKey): boolean {
    const isAlike = desired.key.startsWith(key.slice(0, key.lastIndexOf('/') + 1));
    const [old, next] = isAlike ? [this.#index?.ofDropped(key)?.entry, this.#index?.entryOf(desired)] : [];
    return old !== undefined && next !== undefined && shareOrder(old, next);
  }

  #usedBy({ key, address }: DesiredObject, kube: KubeApi): Promise<ResourceKey[]> {
    return ensure(this.#usedByLive, key, async () => {
      const live = address && (await kube.get(address));
      return live ? dependencies(live).map((used) => keyOf({ ...used, name: used.name ?? '' })) : [];
    });
  }
}

function shareOrder(a: OrderEntry, b: OrderEntry): boolean {
  if (a.wave && a.wave.unit === b.wave?.unit) return true;
  return allNeedsOf(a).some((need) => allNeedsOf(b).includes(need));
}
