import type { ObjectStore } from '../object-store.js';
import { type GitObject, type Oid, SUBMODULE_MODE, TREE_MODE, type TreeEntry } from '../objects/codec.js';
import { treeChanges } from '../objects/tree-changes.js';
import type { PushRequest } from '../remote.js';

/** What the pack of a push holds. */
export interface PackPlan {
  readonly objects: ReadonlyMap<Oid, GitObject>;
  /** For some of them, an object that is probably alike. It comes earlier in `objects`, or is among the `borrowed`. */
  readonly bases: ReadonlyMap<Oid, Oid>;
  /** Bases that the remote has. */
  readonly borrowed: ReadonlyMap<Oid, GitObject>;
}

/** A thousand branches go out in several pushes, which all know the same ledger. */
const lastKnown = new WeakMap<ObjectStore, { readonly commits: string; readonly objects: ReadonlySet<Oid> }>();

function objectsOf(store: ObjectStore, known: readonly Oid[]): ReadonlySet<Oid> {
  let last = lastKnown.get(store);
  if (last?.commits !== known.join())
    lastKnown.set(store, (last = { commits: known.join(), objects: store.reachable(known) }));
  return last.objects;
}

/** Walks only where a commit differs from the one that it replaces or, on a new branch, from the push's first. */
export function planPack(store: ObjectStore, { updates, known = [] }: PushRequest): PackPlan {
  const objects = new Map<Oid, GitObject>();
  const borrowed = new Map<Oid, GitObject>();
  const bases = new Map<Oid, Oid>();
  const inKnown = objectsOf(store, known);
  const onRemote = new Set(updates.flatMap(({ from }) => from ?? []));
  const held = (oid: Oid | undefined, type: string): Oid | undefined =>
    oid !== undefined && store.has(oid) && store.read(oid).type === type ? oid : undefined;

  /** False if it need not be sent. The remote has `like` with all that it names, or will have by then. */
  const add = (oid: Oid, like: Oid | undefined): boolean => {
    if (like !== undefined && !objects.has(like)) onRemote.add(like);
    if (objects.has(oid) || onRemote.has(oid) || inKnown.has(oid)) return false;
    objects.set(oid, store.read(oid));
    if (like !== undefined) bases.set(oid, like);
    if (like !== undefined && !objects.has(like)) borrowed.set(like, store.read(like));
    return true;
  };
  const shrunk = new Set<Oid>();
  /** A folder that has just been split is too unlike the old one to be compared, yet has all its files further down. */
  const entriesIfShrunk = (tree: Oid, like: Oid | undefined): readonly TreeEntry[] => {
    if (like === undefined || shrunk.has(like) || store.read(like).data.length <= store.read(tree).data.length)
      return [];
    shrunk.add(like);
    return store.readTree(like);
  };
  const addTree = (tree: Oid, like: Oid | undefined): void => {
    if (!add(tree, like)) return;
    const { changed, dropped } = treeChanges(
      store.read(tree).data,
      like === undefined ? undefined : store.read(like).data,
    );
    for (const { mode, oid } of dropped.length > 0 ? dropped : entriesIfShrunk(tree, like))
      if (mode !== SUBMODULE_MODE && !objects.has(oid)) onRemote.add(oid);
    for (const { mode, oid, was } of changed) {
      if (mode === TREE_MODE) addTree(oid, held(was, 'tree'));
      else if (mode !== SUBMODULE_MODE) add(oid, held(was, 'blob'));
    }
  };

  let first: Oid | undefined;
  for (const { from, to } of updates) {
    const commits = to === undefined ? [] : [to];
    for (const commit of commits) {
      const like = held(from, 'commit') ?? first;
      if (!add(commit, like)) continue;
      const { tree, parents } = store.readCommit(commit);
      addTree(tree, like === undefined ? undefined : held(store.readCommit(like).tree, 'tree'));
      first ??= commit;
      commits.push(...parents.filter((parent) => store.has(parent)));
    }
  }
  return { objects, bases, borrowed };
}
