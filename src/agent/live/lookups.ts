import { type ResourceKey, groupOf, identityOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import type { Pointer } from '../../api/kubernetes/ignored-fields.js';
import { ensure } from '../../base/collections.js';
import { objectsAt, stringAt } from '../../base/json.js';
import type { ObjectAddress, KubeApi, LiveObject, ListQuery, ResourceType } from '../../kube/api.js';
import { AUTOSCALERS, CRDS, NAMESPACES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { createNamespace } from '../apply/namespaces.js';
import { SCALED_OBJECTS, scaleFieldIn, scaledBy } from './autoscalers.js';
import { ExistenceCheck } from './existence-check.js';
import { isHeld, terminationOf } from './observation.js';

/**
 * Lists objects page by page, and keeps only what `pick` returns for each, so that a large list takes little memory.
 */
export async function collect<Value>(
  kube: KubeApi,
  query: ListQuery,
  pick: (object: LiveObject) => Value[],
): Promise<Value[]> {
  const values: Value[] = [];
  for await (const { items } of kube.list(query)) values.push(...items.flatMap(pick));
  return values;
}

/** The metadata of a pod, ReplicaSet or Job that shows which workload owns it. */
export interface Dependent {
  readonly name: string;
  readonly uid: string;
  readonly isTerminating: boolean;
  readonly owners: readonly { readonly name: string; readonly uid: string }[];
  /** For a Deployment's pod: the suffix of its ReplicaSet's name. */
  readonly templateHash: string | undefined;
}

interface Scaler {
  readonly key: ResourceKey;
  readonly target: ResourceKey;
}

function asDependent({ metadata }: LiveObject): Dependent {
  const owners = objectsAt(metadata, 'ownerReferences').map((owner) => ({
    name: stringAt(owner, 'name') ?? '',
    uid: stringAt(owner, 'uid') ?? '',
  }));
  const { name, uid, deletionTimestamp, labels } = metadata;
  return { name, uid, owners, isTerminating: Boolean(deletionTimestamp), templateHash: labels?.['pod-template-hash'] };
}

/**
 * Reads the related objects that a write depends on, such as its namespace and autoscalers, from the API server. Each
 * read is made at most once per stage of a reconcile pass. The informer cache is not used for these, because the
 * watches of two kinds can lag behind each other.
 */
export class Lookups {
  readonly existence: ExistenceCheck;
  readonly #namespaces = new Map<string, Promise<'Missing' | 'Held' | 'Open'>>();
  readonly #created = new Map<string, Promise<void>>();
  readonly #scaled = new Map<string, Promise<ResourceKey[]>>();
  readonly #scaledObjects = new Map<string, Promise<Scaler[] | undefined>>();
  readonly #definitions = new Map<string, Promise<LiveObject | undefined>>();
  readonly #dependents = new Map<string, Promise<Dependent[] | undefined>>();

  /** `newObjects` are the objects of the stage that have no inventory entry yet. */
  constructor(
    private readonly kube: KubeApi,
    newObjects: readonly ObjectAddress[] = [],
  ) {
    this.existence = new ExistenceCheck(kube, newObjects);
  }

  async namespaceOf(key: ResourceKey): Promise<'Missing' | 'Held' | 'Open'> {
    const { namespace: name } = identityOf(key);
    if (!name) return 'Open';
    return ensure(this.#namespaces, name, async () => {
      const namespace = await this.kube.get({ type: NAMESPACES, name });
      return !namespace ? 'Missing' : isHeld(namespace) ? 'Held' : 'Open';
    });
  }

  async ensureNamespaceOf(key: ResourceKey): Promise<void> {
    if ((await this.namespaceOf(key)) !== 'Missing') return;
    const { namespace } = identityOf(key);
    await ensure(this.#created, namespace, () => createNamespace(this.kube, namespace));
  }

  async isAutoscaled(key: ResourceKey): Promise<boolean> {
    const { namespace } = identityOf(key);
    if (!namespace) return false;
    const scaled = ensure(this.#scaled, namespace, () =>
      collect(this.kube, { type: AUTOSCALERS, namespace }, (autoscaler) => [scaledBy(autoscaler)]).catch(
        (error): ResourceKey[] => {
          if (hasStatus(error, 404)) return [];
          throw error;
        },
      ),
    );
    return (await scaled).includes(key);
  }

  /**
   * The keys of KEDA's ScaledObjects that target the workload. Undefined if the agent's RBAC forbids the list. These are
   * not watched, since they matter only while paused: the workload is then requeued, and checked again.
   */
  async scaledObjectsOf(key: ResourceKey): Promise<ResourceKey[] | undefined> {
    const { namespace } = identityOf(key);
    if (!namespace) return [];
    const pick = (object: LiveObject): Scaler[] =>
      terminationOf(object) ? [] : [{ key: keyOfManifest(object), target: scaledBy(object) }];
    const scalers = await ensure(this.#scaledObjects, namespace, () =>
      collect(this.kube, { type: SCALED_OBJECTS, namespace }, pick).catch((error): Scaler[] | undefined => {
        if (hasStatus(error, 403, 404)) return error.status === 404 ? [] : undefined;
        throw error;
      }),
    );
    return scalers?.filter(({ target }) => target === key).map((scaler) => scaler.key);
  }

  /** Undefined if the kind has no CRD or no scale subresource, or the agent's RBAC forbids the read. */
  async scaleFieldOf(type: ResourceType): Promise<Pointer | undefined> {
    const crd = await this.definitionOf(type);
    return crd && scaleFieldIn(crd, type.apiVersion);
  }

  /** Undefined if the kind has no CRD, or the agent's RBAC forbids the read. */
  definitionOf({ apiVersion, plural }: ResourceType): Promise<LiveObject | undefined> {
    const name = `${plural}.${groupOf(apiVersion)}`;
    return ensure(this.#definitions, name, () =>
      this.kube.get({ type: CRDS, name }).catch((error): undefined => {
        if (!hasStatus(error, 403)) throw error;
      }),
    );
  }

  /**
   * Lists the pods, ReplicaSets or Jobs of a namespace with their owners, to find any that a deleted workload has left.
   * Undefined if the kind is not served, or the agent's RBAC forbids the list. The agent can still manage the workload
   * without this check.
   */
  dependents(type: ResourceType, namespace: string): Promise<Dependent[] | undefined> {
    return ensure(this.#dependents, `${type.kind}/${namespace}`, () =>
      collect(this.kube, { type, namespace, metadataOnly: true }, (object) => [asDependent(object)]).catch(
        (error): undefined => {
          if (hasStatus(error, 403, 404)) return undefined;
          throw error;
        },
      ),
    );
  }
}
