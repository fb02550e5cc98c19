import { concatenated, ensure, groupBy } from '../../base/collections.js';
import { canonicalJson, compareText, digest } from '../../base/json.js';
import { shortList } from '../../base/words.js';

/** From this size on, the results of set operations are cached. */
const LARGE = 128;

const interned = new Map<string, WeakRef<ClusterSet>>();
const collected = new FinalizationRegistry<string>((key) => {
  if (!interned.get(key)?.deref()) interned.delete(key);
});

/**
 * An immutable set of cluster names. Equal sets are the same object, so `===` compares them, and a thousand resources
 * that run everywhere share one list. In JSON a set is written as its id.
 */
export class ClusterSet {
  static readonly EMPTY = ClusterSet.#ofSorted([]);

  #members?: ReadonlySet<string>;
  #id?: string;
  #splits?: WeakMap<ClusterSet, readonly [inside: ClusterSet, outside: ClusterSet]>;
  #unions?: WeakMap<ClusterSet, ClusterSet>;

  private constructor(readonly names: readonly string[]) {}

  static of(names: Iterable<string>): ClusterSet {
    return ClusterSet.#ofSorted([...new Set(names)].sort());
  }

  static #ofSorted(sorted: readonly string[]): ClusterSet {
    // A policy may give any text as a cluster name, so joining the names with a separator could make two sets look
    // equal.
    const key = JSON.stringify(sorted);
    let set = interned.get(key)?.deref();
    if (!set) {
      set = new ClusterSet(sorted);
      interned.set(key, new WeakRef(set));
      collected.register(set, key);
    }
    return set;
  }

  static union(sets: readonly ClusterSet[]): ClusterSet {
    const distinct = [...new Set(sets)].filter((set) => set.size > 0);
    if (distinct.length <= 1) return distinct[0] ?? ClusterSet.EMPTY;
    const unite = (): ClusterSet => ClusterSet.of(concatenated(distinct, (set) => set.names));
    const [first, second] = distinct as [ClusterSet, ClusterSet];
    if (distinct.length > 2 || first.size + second.size < LARGE) return unite();
    // When a cluster joins, a thousand resources each add it to the same large set. Without the cache that took 0.2 s.
    const [large, small] = first.size < second.size ? [second, first] : [first, second];
    return ensure((large.#unions ??= new WeakMap()), small, unite);
  }

  get size(): number {
    return this.names.length;
  }

  /**
   * The id of a set of one cluster is that cluster's name. Any other id is `@` and a digest, which no cluster name can
   * be.
   */
  get id(): string {
    return (this.#id ??= this.size === 1 ? this.names.join() : `@${digest(this.names)}`);
  }

  has(name: string): boolean {
    if (this.size === 1) return this.names[0] === name;
    return (this.#members ??= new Set(this.names)).has(name);
  }

  filter(keep: (name: string) => boolean): ClusterSet {
    const kept = this.names.filter(keep);
    return kept.length === this.size ? this : ClusterSet.#ofSorted(kept);
  }

  intersect(other: ClusterSet): ClusterSet {
    if (other === this) return this;
    return this.size <= other.size ? this.#part(other, true) : other.#part(this, true);
  }

  minus(other: ClusterSet): ClusterSet {
    if (other === this) return ClusterSet.EMPTY;
    return other.size === 0 ? this : this.#part(other, false);
  }

  /**
   * The clusters that are inside `other`, or those outside it. Many resources split the same large sets, so those
   * results are cached.
   */
  #part(other: ClusterSet, inside: boolean): ClusterSet {
    const part = (isIn: boolean): ClusterSet => this.filter((name) => other.has(name) === isIn);
    if (this.size < LARGE || other.size < LARGE) return part(inside);
    return ensure((this.#splits ??= new WeakMap()), other, () => [part(true), part(false)] as const)[inside ? 0 : 1];
  }

  toJSON(): string {
    return this.id;
  }

  /** `a, b, c and 4 more`, for messages. */
  toString(): string {
    return shortList(this.names, 3, 5);
  }
}

export function clustersOf(groups: readonly { readonly clusters: ClusterSet }[]): ClusterSet {
  return ClusterSet.union(groups.map(({ clusters }) => clusters));
}

/**
 * Merges groups that differ only in their clusters, drops empty groups and sorts the rest, so that equal content gives
 * equal JSON.
 */
export function mergeGroups<Group extends { readonly clusters: ClusterSet }>(groups: readonly Group[]): Group[] {
  if (isMerged(groups)) return [...groups];
  const contentOf = (group: Group): string => canonicalJson({ ...group, clusters: undefined });
  const alike = groupBy(
    groups.filter(({ clusters }) => clusters.size > 0),
    contentOf,
  );
  return [...alike]
    .map(([key, list]) => ({ key, group: { ...(list[0] as Group), clusters: clustersOf(list) } }))
    .sort((a, b) => compareText(firstOf(a.group), firstOf(b.group)) || compareText(a.key, b.key))
    .map(({ group }) => group);
}

const firstOf = ({ clusters }: { readonly clusters: ClusterSet }): string => clusters.names[0] ?? '';

/**
 * A fast path for `mergeGroups`: true if the groups are already sorted and each has a different Work, so that there is
 * nothing to merge. Per-cluster overrides can give one resource a thousand such groups. Comparing 50,000 groups as JSON
 * would take 0.1 s, several times in each decision.
 */
function isMerged(
  groups: readonly { readonly clusters: ClusterSet; readonly work?: string | { id: string } }[],
): boolean {
  const works = new Set<string | undefined>();
  let last = '';
  for (const group of groups) {
    if (firstOf(group) <= last) return false;
    last = firstOf(group);
    works.add(typeof group.work === 'object' ? group.work.id : group.work);
  }
  return works.size === groups.length;
}

/** The groups, with each one limited to the given clusters. */
export function restrictGroups<Group extends { readonly clusters: ClusterSet }>(
  groups: readonly Group[],
  clusters: ClusterSet,
): Group[] {
  return mergeGroups(
    groups.map((group) => {
      const kept = group.clusters.intersect(clusters);
      return kept === group.clusters ? group : { ...group, clusters: kept };
    }),
  );
}
