import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import type { LiveObject } from '../../kube/api.js';
import { CRDS } from '../../kube/builtin-types.js';
import { KubeError, hasStatus } from '../../kube/errors.js';
import type { ApplyResult } from '../apply/results.js';
import { groupKindAt, hasOutsideController } from '../apply/stages.js';
import { addressAt } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import type { InventoryEntry } from '../inventory.js';
import { fleetOf } from '../live/observation.js';
import { inFirstReadable, versionsToTry } from './conversion.js';
import { DeletionOrder } from './deletion-order.js';
import { CREATED_BEFORE_REJOINING, reasonToKeep } from './dropped-entries.js';
import { type FoundObject, type Removal, type RuleContext, decideRemoval } from './removal-rules.js';

/**
 * Decides what to do with the dropped objects of one stage. It reads each object from the API server, never from the
 * informer cache, and writes nothing.
 */
export class RemovalPlanner {
  readonly #context: RuleContext;
  readonly #definitions = new Map<string, Promise<LiveObject | undefined>>();

  constructor(context: HandlerContext, dropped: Iterable<ResourceKey>, results: ReadonlyMap<ResourceKey, ApplyResult>) {
    let username: Promise<string | undefined> | undefined;
    this.#context = {
      ...context,
      order: new DeletionOrder(context, dropped, results),
      username: () => (username ??= context.kube.username()),
    };
  }

  async plan(key: ResourceKey, entry: InventoryEntry): Promise<Removal> {
    const context = this.#context;
    const found = await this.#find(key, entry);
    if (!found) return { action: 'Forget' };
    const { object } = found;
    const isLabelled = [entry.fleet, context.desiredState.snapshot.stamp.fleetId].includes(fleetOf(object) ?? '');
    const keepReason = object.metadata.uid === entry.spared ? CREATED_BEFORE_REJOINING : reasonToKeep(entry, context);
    return decideRemoval({ ...found, key, entry, handler: handlerOf(key), isLabelled, keepReason }, context);
  }

  /** Undefined only if the object certainly does not exist. */
  async #find(key: ResourceKey, { apiVersion, plural }: InventoryEntry): Promise<FoundObject | undefined> {
    const { kube, catalog } = this.#context;
    const { group, kind, namespace } = identityOf(key);
    const type = catalog.findAny({ apiVersion, kind });
    if (!type) {
      // If discovery of the group failed, or the CRD still exists, the kind is only unavailable and the object may
      // remain.
      if (catalog.isPartial({ apiVersion, kind }) || (await kube.get({ type: CRDS, name: `${plural}.${group}` }))) {
        const message = `The cluster is not serving ${groupKindAt(key)}. Check its CustomResourceDefinition or APIService.`;
        throw new KubeError(404, 'NotServed', message);
      }
      return undefined;
    }
    // The scope of a kind changes only if its CRD is deleted and created again, which deletes all its objects.
    if (type.namespaced !== (namespace !== '')) return undefined;
    const versions = catalog.versionsOf(type);
    const definition =
      versions.length > 1 && hasOutsideController(key) ? await this.#definitionOf(`${plural}.${group}`) : undefined;
    const [first = type, ...others] = versionsToTry(definition, versions) ?? [];
    return inFirstReadable([first, ...others], async (version) => {
      const address = addressAt(key, version);
      const object = await kube.get(address);
      return object && { address, object };
    });
  }

  #definitionOf(name: string): Promise<LiveObject | undefined> {
    return ensure(this.#definitions, name, () =>
      this.#context.kube.get({ type: CRDS, name }).catch((error: unknown) => {
        if (hasStatus(error, 403)) return undefined;
        throw error;
      }),
    );
  }
}
