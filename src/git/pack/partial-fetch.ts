import { GitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import { type GitObject, type Oid, SUBMODULE_MODE, TREE_MODE, decodeCommit, decodeTree } from '../objects/codec.js';

/**
 * Holds the objects that arrived whole in fetches that were cut off, until their commits are complete. They are kept
 * outside the ObjectStore, whose garbage collection (`retain`) would drop them. A truncated pack has no checksum, but
 * that does not matter, because each object's id is computed from its content.
 */
export class PartialFetch {
  readonly objects = new Map<Oid, GitObject>();
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  /** Returns how many of the objects were new. The byte limit is enforced earlier, when the pack is read. */
  add(objects: ReadonlyMap<Oid, GitObject>, store: ObjectStore): number {
    const fresh = [...objects].filter(
      ([oid, { type }]) => !this.objects.has(oid) && (type === 'commit' || !store.has(oid)),
    );
    for (const [oid, { type, data }] of fresh) {
      // A small object may be a slice of the response. Copy it, so that the response can be freed.
      this.objects.set(oid, { type, data: data.length === data.buffer.byteLength ? data : Buffer.from(data) });
      this.#bytes += data.length;
    }
    if (this.objects.size <= LIMITS.packObjects) return fresh.length;
    this.#keep(new Set());
    throw new GitError('TooLarge', `The fetch holds more than ${LIMITS.packObjects} objects.`);
  }

  /**
   * The ids of the objects that these commits still need, as far as the trees that have arrived show. Once all the
   * trees are present, this also discards the saved objects that the commits do not refer to.
   */
  missing(commits: readonly Oid[], store: ObjectStore): Record<'commits' | 'trees' | 'blobs', Oid[]> {
    const find = (oid: Oid): GitObject | undefined =>
      this.objects.get(oid) ?? (store.has(oid) ? store.read(oid) : undefined);
    const trees = new Set<Oid>();
    const blobs = new Set<Oid>();
    for (const commit of commits.map(find)) if (commit?.type === 'commit') trees.add(decodeCommit(commit.data).tree);
    for (const oid of trees) {
      const tree = find(oid);
      for (const entry of tree?.type === 'tree' ? decodeTree(tree.data) : []) {
        if (entry.mode !== SUBMODULE_MODE) (entry.mode === TREE_MODE ? trees : blobs).add(entry.oid);
      }
    }
    const absent = (oids: Iterable<Oid>): Oid[] => [...oids].filter((oid) => !find(oid));
    const missing = { commits: absent(commits), trees: absent(trees), blobs: absent(blobs) };
    if (missing.commits.length + missing.trees.length === 0) this.#keep(new Set([...commits, ...trees, ...blobs]));
    return missing;
  }

  #keep(oids: ReadonlySet<Oid>): void {
    for (const [oid, { data }] of this.objects) {
      if (oids.has(oid)) continue;
      this.objects.delete(oid);
      this.#bytes -= data.length;
    }
  }
}
