import type { ObjectStore } from '../object-store.js';
import { type GitObject, type Oid, SUBMODULE_MODE, TREE_MODE, type TreeEntry } from '../objects/codec.js';
import { treeChanges } from '../objects/tree-changes.js';
import type { PushRequest } from '../remote.js';

/** The objects to send in a push, and the delta base for each. */
export interface PackPlan {
  readonly objects: ReadonlyMap<Oid, GitObject>;
  /**
   * Maps an object to a probably similar one, to use as its delta base. The base is earlier in `objects`, or in
   * `borrowed`.
   */
  readonly bases: ReadonlyMap<Oid, Oid>;
  /** Delta bases that the remote already has, and that a thin pack therefore leaves out. */
  readonly borrowed: ReadonlyMap<Oid, GitObject>;
}

/**
 * Caches the ids of all objects under `known`, the commits that the remote already has. Publishing a large fleet's
 * branches takes several pushes, and each names the same ledger commit as `known`.
 */
const lastKnown = new WeakMap<ObjectStore, { readonly commits: string; readonly objects: ReadonlySet<Oid> }>();

function objectsOf(store: ObjectStore, known: readonly Oid[]): ReadonlySet<Oid> {
  let last = lastKnown.get(store);
  if (last?.commits !== known.join())
    lastKnown.set(store, (last = { commits: known.join(), objects: store.reachable(known) }));
  return last.objects;
}

/**
 * Finds the objects that the remote lacks. Each commit is compared with the commit that it replaces or, on a new
 * branch, with the first commit of the push, and only the differences are walked.
 */
export function planPack(
  store: ObjectStore,
  { updates, known = [] }: PushRequest,
  { withParents = true } = {},
): PackPlan {
  const objects = new Map<Oid, GitObject>();
  const borrowed = new Map<Oid, GitObject>();
  const bases = new Map<Oid, Oid>();
  const knownObjects = objectsOf(store, known);
  const onRemote = new Set(updates.flatMap(({ from }) => from ?? []));
  const ifStored = (oid: Oid | undefined, type: string): Oid | undefined =>
    oid !== undefined && store.has(oid) && store.read(oid).type === type ? oid : undefined;

  /**
   * Adds an object to the pack, or returns false if the pack or the remote already has it. `similar` becomes its delta
   * base, so it must be on the remote or earlier in the pack.
   */
  const add = (oid: Oid, similar: Oid | undefined): boolean => {
    if (similar !== undefined && !objects.has(similar)) onRemote.add(similar);
    if (objects.has(oid) || onRemote.has(oid) || knownObjects.has(oid)) return false;
    objects.set(oid, store.read(oid));
    if (similar !== undefined) bases.set(oid, similar);
    if (similar !== undefined && !objects.has(similar)) borrowed.set(similar, store.read(similar));
    return true;
  };
  const shrunk = new Set<Oid>();
  /**
   * When a large folder is split into subfolders, `treeChanges` does not compare the new tree with the much larger old
   * one. Return the old tree's entries, so that its files count as being on the remote and are not sent again.
   */
  const entriesIfShrunk = (tree: Oid, similar: Oid | undefined): readonly TreeEntry[] => {
    if (similar === undefined || shrunk.has(similar) || store.read(similar).data.length <= store.read(tree).data.length)
      return [];
    shrunk.add(similar);
    return store.readTree(similar);
  };
  const addTree = (tree: Oid, similar: Oid | undefined): void => {
    if (!add(tree, similar)) return;
    const { changed, dropped } = treeChanges(
      store.read(tree).data,
      similar === undefined ? undefined : store.read(similar).data,
    );
    for (const { mode, oid } of dropped.length > 0 ? dropped : entriesIfShrunk(tree, similar))
      if (mode !== SUBMODULE_MODE && !objects.has(oid)) onRemote.add(oid);
    for (const { mode, oid, was } of changed) {
      if (mode === TREE_MODE) addTree(oid, ifStored(was, 'tree'));
      else if (mode !== SUBMODULE_MODE) add(oid, ifStored(was, 'blob'));
    }
  };

  let first: Oid | undefined;
  for (const { from, to } of updates) {
    const commits = to === undefined ? [] : [to];
    for (const commit of commits) {
      const similar = ifStored(from, 'commit') ?? first;
      if (!add(commit, similar)) continue;
      const { tree, parents } = store.readCommit(commit);
      addTree(tree, similar === undefined ? undefined : ifStored(store.readCommit(similar).tree, 'tree'));
      first ??= commit;
      if (withParents) commits.push(...parents.filter((parent) => store.has(parent)));
    }
  }
  return { objects, bases, borrowed };
}
