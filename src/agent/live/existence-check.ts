import { ensure, groupBy } from '../../base/collections.js';
import type { ObjectAddress, KubeApi, ListQuery } from '../../kube/api.js';

/** Fewer objects than this are read one by one. */
const WORTH_A_LIST = 8;
/** So are those that go into a collection with more than this in it. */
const MOST_NAMES = 200;
/** For a kind that goes into so many namespaces, one list of them all is tried first. */
const MANY_NAMESPACES = 4;

type Collection = Pick<ListQuery, 'type' | 'namespace'>;

const kindOf = ({ type }: Collection): string => `${type.apiVersion} ${type.plural}`;
const idOf = (collection: Collection): string => `${kindOf(collection)} ${collection.namespace}`;
const placeOf = ({ namespace = '', name }: { namespace?: string; name: string }): string => `${namespace}/${name}`;

/** Shows that new objects are absent by one fresh list of their collection, in place of a read of each. */
export class ExistenceCheck {
  readonly #newcomers: ReadonlyMap<string, readonly ObjectAddress[]>;
  readonly #widespread = new Set<string>();
  readonly #taken = new Map<string, Promise<ReadonlySet<string> | undefined>>();

  constructor(
    private readonly kube: Pick<KubeApi, 'list'>,
    newcomers: readonly ObjectAddress[] = [],
  ) {
    this.#newcomers = groupBy(newcomers, idOf);
    for (const [kind, alike] of groupBy(newcomers, kindOf)) {
      const namespaces = new Set(alike.map(({ namespace }) => namespace));
      if (alike.length >= WORTH_A_LIST && namespaces.size >= MANY_NAMESPACES) this.#widespread.add(kind);
    }
  }

  /** False also where it cannot tell. */
  async isKnownAbsent(address: ObjectAddress): Promise<boolean> {
    let taken = this.#widespread.has(kindOf(address)) ? await this.#takenIn({ type: address.type }) : undefined;
    if (!taken && (this.#newcomers.get(idOf(address))?.length ?? 0) >= WORTH_A_LIST)
      taken = await this.#takenIn(address);
    return taken?.has(placeOf(address)) === false;
  }

  #takenIn(collection: Collection): Promise<ReadonlySet<string> | undefined> {
    // The read that follows a failed list says what is wrong, if anything is.
    return ensure(this.#taken, idOf(collection), () => this.#list(collection).catch(() => undefined));
  }

  async #list({ type, namespace }: Collection): Promise<ReadonlySet<string> | undefined> {
    const places = new Set<string>();
    for await (const { items } of this.kube.list({ type, namespace, metadataOnly: true })) {
      for (const { metadata } of items) places.add(placeOf(metadata));
      if (places.size > MOST_NAMES) return undefined;
    }
    return places;
  }
}
