import { OID_BYTES, type Oid, type TreeEntry, decodeTree } from './codec.js';

export interface ChangedEntry extends TreeEntry {
  /** What the other tree has under this name, if that is of the same mode. */
  readonly was?: Oid;
}

/** Or a commit that puts a thousand small folders in the place of one large one would have that read a thousand times. */
const isWorthComparing = (tree: Buffer, other: Buffer): boolean => other.length <= 4 * tree.length + 512;

/** The entries of a tree that `other` lacks, and those that only `other` has. A far larger `other` counts as empty. */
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
 * Undefined unless both trees have the same names. A fleet's trees mostly do, and differ in an id or two. Comparing
 * bytes spares decoding the rest: 1.3 million entries for 1,000 clusters, which takes 0.5 s.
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
