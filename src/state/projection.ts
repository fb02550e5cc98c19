import { keyOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, objectKeyOf } from '../api/ledger/ledger.js';
import { SweptCache, ensure, groupBy } from '../base/collections.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { writeFolder } from './paths.js';
import { deliveriesOf } from './seals.js';
import { workPath, writeWorkRoot } from './work-branch.js';

/** What a file or folder holds on some clusters. */
interface Version {
  readonly clusters: ClusterSet;
  readonly oid: Oid;
}

/** A file or folder across the fleet. While it is the same object, it has not changed. */
interface Node {
  readonly path: readonly string[];
  readonly isFile: boolean;
  readonly versions: readonly Version[];
}

/** The folders of the last projection, by path, so that the next writes only those that have changed. */
export type ProjectionMemo = SweptCache<{ children?: readonly Node[]; folder?: Node }>;

const filesByBinding = new WeakMap<Binding, WeakMap<object, Node[]>>();

function filesOf(ledger: Ledger, binding: Binding): Node[] {
  const list = (): Node[] =>
    [...groupBy(binding.released, ({ name }) => name)].map(([name, groups]) => ({
      path: workPath(objectKeyOf(binding, { name })),
      isFile: true,
      versions: groups
        .flatMap((group) => deliveriesOf(ledger, binding, group))
        .map(({ clusters, work }) => ({ clusters, oid: work.id })),
    }));
  const sealed = ledger.seals?.get(keyOf(binding.resource));
  return ensure(
    ensure(filesByBinding, binding, () => new WeakMap<object, Node[]>()),
    sealed ?? binding,
    list,
  );
}

function projectFolder(
  store: ObjectStore,
  path: readonly string[],
  files: readonly Node[],
  memo: ProjectionMemo,
): Node {
  const children = [...groupBy(files, (file) => file.path[path.length] ?? '')].flatMap(([name, inside]) =>
    inside[0]?.path.length === path.length + 1 ? inside : projectFolder(store, [...path, name], inside, memo),
  );
  const last = memo.get(path.join('/'), () => ({}));
  const isUnchanged =
    last.children?.length === children.length && children.every((each, at) => each === last.children?.[at]);
  // Trees that never reached the remote are dropped from the store.
  if (isUnchanged && last.folder?.versions.every(({ oid }) => store.has(oid))) return last.folder;
  const folder = { path, isFile: false, versions: writeVersions(store, children) };
  Object.assign(last, { children, folder });
  return folder;
}

/** Writes one tree for each distinct content that a folder has across the fleet, never one for each cluster. */
function writeVersions(store: ObjectStore, children: readonly Node[]): Version[] {
  const entriesBySet = new Map<ClusterSet, TreeEntry[]>();
  for (const { path, isFile, versions } of children) {
    const [name = '', mode] = [path.at(-1), isFile ? '100644' : '040000'] as const;
    for (const { clusters, oid } of versions) ensure(entriesBySet, clusters, () => []).push({ name, mode, oid });
  }
  const entryLists = [...entriesBySet.values()];
  const listsByCluster = new Map<string, number[]>();
  [...entriesBySet.keys()].forEach((set, index) => {
    for (const cluster of set.names) ensure(listsByCluster, cluster, () => []).push(index);
  });
  return [...groupBy(listsByCluster, ([, indexes]) => indexes.join()).values()].map((alike) => {
    const entries: TreeEntry[] = [];
    for (const index of alike[0]?.[1] ?? []) for (const entry of entryLists[index] ?? []) entries.push(entry);
    return { clusters: ClusterSet.of(alike.map(([cluster]) => cluster)), oid: writeFolder(store, entries) };
  });
}

/** The tree that each member's work branch must have. The store must hold the ledger's commit. */
export function projectLedger(
  store: ObjectStore,
  ledger: Ledger,
  memo: ProjectionMemo = new SweptCache(),
): Map<string, Oid> {
  const files = [...ledger.bindings.values()].flatMap((binding) => filesOf(ledger, binding));
  const { versions } = projectFolder(store, [], files, memo);
  memo.sweep();
  const works = new Map(versions.flatMap(({ clusters, oid }) => clusters.names.map((name) => [name, oid] as const)));
  const trees = new Map<string, Oid>();
  for (const { name, heartbeatSeconds, takesTurns, leaving } of ledger.members.values()) {
    const settings = { heartbeatSeconds, takesTurns, keepWorkloads: leaving?.keepWorkloads, rules: ledger.rules };
    trees.set(name, writeWorkRoot(store, settings, works.get(name)));
  }
  return trees;
}
