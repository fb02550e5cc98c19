import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import { objectsAt, stringAt } from '../../base/json.js';
import type { ObjectAddress, KubeApi, LiveObject, ListQuery, ResourceType } from '../../kube/api.js';
import { AUTOSCALERS, NAMESPACES } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import { createNamespace } from '../apply/namespaces.js';
import { scaledBy } from './autoscalers.js';
import { ExistenceCheck } from './existence-check.js';
import { isHeld } from './observation.js';

/** What `pick` makes of each object in a list. Only that is kept. */
export async function collect<Value>(
  kube: KubeApi,
  query: ListQuery,
  pick: (object: LiveObject) => Value[],
): Promise<Value[]> {
  const values: Value[] = [];
  for await (const { items } of kube.list(query)) values.push(...items.flatMap(pick));
  return values;
}

/** An object, as far as it shows whose it is. */
export interface Dependent {
  readonly name: string;
  readonly uid: string;
  readonly isTerminating: boolean;
  readonly owners: readonly { readonly name: string; readonly uid: string }[];
  /** For a Deployment's pod: how the name of its ReplicaSet ends. */
  readonly templateHash: string | undefined;
}

function asDependent({ metadata }: LiveObject): Dependent {
  const owners = objectsAt(metadata, 'ownerReferences').map((owner) => ({
    name: stringAt(owner, 'name') ?? '',
    uid: stringAt(owner, 'uid') ?? '',
  }));
  const { name, uid, deletionTimestamp, labels } = metadata;
  return { name, uid, owners, isTerminating: Boolean(deletionTimestamp), templateHash: labels?.['pod-template-hash'] };
}

/** Fresh reads that a write depends on, each made once for a batch. Watches of two kinds do not keep in step. */
export class Lookups {
  readonly existence: ExistenceCheck;
  readonly #namespaces = new Map<string, Promise<'Missing' | 'Held' | 'Open'>>();
  readonly #created = new Map<string, Promise<void>>();
  readonly #scaled = new Map<string, Promise<ResourceKey[]>>();
  readonly #dependents = new Map<string, Promise<Dependent[] | undefined>>();

  /** `newcomers` are the batch's objects that the inventory lacks. */
  constructor(
    private readonly kube: KubeApi,
    newcomers: readonly ObjectAddress[] = [],
  ) {
    this.existence = new ExistenceCheck(kube, newcomers);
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

  /** Undefined if the agent may not list the kind: it can manage a workload without that right. */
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
