import { LIMITS } from '../limits.js';
import type { ObjectStore } from '../object-store.js';
import { type Oid, SUBMODULE_MODE, TREE_MODE, decodeTree } from './codec.js';

/**
 * The approximate memory that an object uses besides its data. Counting this also means that a tree measured at up to
 * 512 MiB has fewer than 2 million objects, the most that one pack may hold (`LIMITS.packObjects`).
 */
const OVERHEAD_BYTES = 300;

/** Keyed by the tree's buffer, so that an entry is freed when the store drops the tree. */
const upperBounds = new WeakMap<Buffer, number>();

/**
 * The size of a tree and everything under it. A result up to `exactAbove` is a cheap upper bound, in which duplicate
 * files count more than once. A larger result is exact.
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
  // Avoid overflowing the stack. Infinity sends the caller to the exact walk, which does not recurse.
  if (depth > LIMITS.pathDepth) return Infinity;
  bytes = data.length + OVERHEAD_BYTES;
  for (const { mode, oid } of decodeTree(data)) {
    if (mode === TREE_MODE) bytes += upperBound(store, oid, depth + 1);
    else if (mode !== SUBMODULE_MODE) bytes += store.read(oid).data.length + OVERHEAD_BYTES;
  }
  upperBounds.set(data, bytes);
  return bytes;
}
