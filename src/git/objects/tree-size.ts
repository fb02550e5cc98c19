import { LIMITS } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import { type Oid, SUBMODULE_MODE, TREE_MODE, decodeTree } from './codec.js';

/** What an object costs beside its data. It also keeps half a GiB of tiny objects within a pack's 2 million. */
const OVERHEAD_BYTES = 300;

/** By the tree's bytes, so that an entry lasts as long as the store holds the tree. */
const upperBounds = new WeakMap<Buffer, number>();

/**
 * The size of a tree with all under it. Up to `exactAbove` a file that is there twice may count twice, which lets it
 * walk only the folders that it has not seen.
 */
export function treeBytes(store: ObjectStore, tree: Oid, exactAbove: number): number {
  const bound = upperBound(store, tree);
  if (bound <= exactAbove) return bound;
  const objects = new Set([tree]);
  let bytes = 0;
  for (const each of objects) {
    const { type, data } = store.read(each);
    bytes += data.length + OVERHEAD_BYTES;
    if (type === 'tree') for (const { mode, oid } of decodeTree(data)) if (mode !== SUBMODULE_MODE) objects.add(oid);
  }
  return bytes;
}

function upperBound(store: ObjectStore, tree: Oid, depth = 0): number {
  const { data } = store.read(tree);
  let bytes = upperBounds.get(data);
  if (bytes !== undefined) return bytes;
  // The exact walk needs no stack.
  if (depth > LIMITS.pathDepth) return Infinity;
  bytes = data.length + OVERHEAD_BYTES;
  for (const { mode, oid } of decodeTree(data)) {
    if (mode === TREE_MODE) bytes += upperBound(store, oid, depth + 1);
    else if (mode !== SUBMODULE_MODE) bytes += store.read(oid).data.length + OVERHEAD_BYTES;
  }
  upperBounds.set(data, bytes);
  return bytes;
}
