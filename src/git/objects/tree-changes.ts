import { OID_BYTES, type Oid, type TreeEntry, decodeTree } from './codec.js';

export interface ChangedEntry extends TreeEntry {
  /** The id of the other tree's entry with the same name and mode, if there is one. */
  readonly was?: Oid;
}

/**
 * Skips comparing with a much larger tree. Otherwise, if a thousand small trees are each compared with one large tree,
 * the large tree is decoded a thousand times.
 */
const isWorthComparing = (tree: Buffer, other: Buffer): boolean => other.length <= 4 * tree.length + 512;

/**
 * Compares two encoded trees. `changed` has the entries that are new or different in `tree`, and `dropped` those found
 * only in `other`. If `other` is much larger than `tree`, it is treated as empty.
 */
export function treeChanges(
  tree: Buffer,
  other: Buffer | undefined,
): { changed: ChangedEntry[]; dropped: TreeEntry[] } {
  if (!other || !isWorthComparing(tree, other)) return { changed: decodeTree(tree), dropped: [] };
  const changed = changedInPlace(tree, other);
  if (changed) return { changed, dropped: [] };
  const earlier = new Map(decodeTree(other).map((entry) => [entry.name, entry]));
  const differing = decodeTree(tree).flatMap((entry): ChangedEntry[] => {
    const before = earlier.get(entry.name);
    if (before?.mode !== entry.mode) return [entry];
    earlier.delete(entry.name);
    return before.oid === entry.oid ? [] : [{ ...entry, was: before.oid }];
  });
  return { changed: differing, dropped: [...earlier.values()] };
}

/**
 * A fast path for two trees whose entries have the same names and modes. Returns undefined for any other pair. The
 * trees of different clusters usually differ in only an id or two, so comparing bytes and decoding only those entries
 * saves 0.5 s for 1,000 clusters.
 */
function changedInPlace(tree: Buffer, other: Buffer): ChangedEntry[] | undefined {
  if (tree.length !== other.length) return undefined;
  const changed: ChangedEntry[] = [];
  for (let start = 0; start < tree.length;) {
    let at = start;
    while (tree[at] && tree[at] === other[at]) at++;
    if (tree[at] !== 0 || other[at] !== 0) return undefined;
    const end = ++at + OID_BYTES;
    while (at < end && tree[at] === other[at]) at++;
    if (at < end) {
      const was = other.toString('hex', end - OID_BYTES, end);
      for (const { name, mode, oid } of decodeTree(tree.subarray(start, end))) changed.push({ name, mode, oid, was });
    }
    start = end;
  }
  return changed;
}
