import { ensure, groupBy } from '../../base/collections.js';
import type { ObjectAddress, KubeApi, ListQuery } from '../../kube/api.js';

/** With fewer new objects than this in a collection, a GET for each is cheaper than a list. */
const WORTH_A_LIST = 8;
/** A list is abandoned when it has returned more names than this, and the objects are read one by one. */
const MOST_NAMES = 200;
/** If new objects of a kind go into this many namespaces, one list across all namespaces is tried first. */
const MANY_NAMESPACES = 4;

type Collection = Pick<ListQuery, 'type' | 'namespace'>;

const kindOf = ({ type }: Collection): string => `${type.apiVersion} ${type.plural}`;
const idOf = (collection: Collection): string => `${kindOf(collection)} ${collection.namespace}`;
const qualifiedNameOf = ({ namespace = '', name }: { namespace?: string; name: string }): string =>
  `${namespace}/${name}`;

/** Finds out that many new objects do not exist yet with one list of their collection, instead of a GET for each. */
export class ExistenceCheck {
  readonly #newObjects: ReadonlyMap<string, readonly ObjectAddress[]>;
  readonly #listedClusterWide = new Set<string>();
  readonly #names = new Map<string, Promise<ReadonlySet<string> | undefined>>();

  constructor(
    private readonly kube: Pick<KubeApi, 'list'>,
    newObjects: readonly ObjectAddress[] = [],
  ) {
    this.#newObjects = groupBy(newObjects, idOf);
    for (const [kind, ofKind] of groupBy(newObjects, kindOf)) {
      const namespaces = new Set(ofKind.map(({ namespace }) => namespace));
      if (ofKind.length >= WORTH_A_LIST && namespaces.size >= MANY_NAMESPACES) this.#listedClusterWide.add(kind);
    }
  }

  /** False if the object exists, and also if no list was made or the list failed. */
  async isKnownAbsent(address: ObjectAddress): Promise<boolean> {
    let existing = this.#listedClusterWide.has(kindOf(address))
      ? await this.#namesIn({ type: address.type })
      : undefined;
    if (!existing && (this.#newObjects.get(idOf(address))?.length ?? 0) >= WORTH_A_LIST)
      existing = await this.#namesIn(address);
    return existing?.has(qualifiedNameOf(address)) === false;
  }

  #namesIn(collection: Collection): Promise<ReadonlySet<string> | undefined> {
    // Ignore a failed list. The caller then reads the object itself, and reports any error from that.
    return ensure(this.#names, idOf(collection), () => this.#list(collection).catch(() => undefined));
  }

  async #list({ type, namespace }: Collection): Promise<ReadonlySet<string> | undefined> {
    const names = new Set<string>();
    for await (const { items } of this.kube.list({ type, namespace, metadataOnly: true })) {
      for (const { metadata } of items) names.add(qualifiedNameOf(metadata));
      if (names.size > MOST_NAMES) return undefined;
    }
    return names;
  }
}
