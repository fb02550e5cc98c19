// Derives every cluster's work branch from the ledger. Clusters mostly run the same Works, so each folder is written
// once for each distinct content that it has, and not once for each cluster.
import { keyOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { type Binding, type Ledger, type Member, type OrderRecord, objectKeyOf } from '../api/ledger/ledger.js';
import { mayBeSealed } from '../api/protocol/work-contents.js';
import type { ApprovedRecreation, WorkSettings } from '../api/protocol/work.js';
import { SweptCache, ensure, groupBy } from '../base/collections.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { orderPath, writeOrderFile } from './order-files.js';
import { writeFolder } from './paths.js';
import { deliveriesOf } from './seals.js';
import { workPath, writeWorkRoot } from './work-branch.js';

/** The blob or tree that a path has on a set of clusters. */
interface Variant {
  readonly clusters: ClusterSet;
  readonly oid: Oid;
}

/**
 * One file or folder across all work branches. While its content is unchanged, the same FleetPath object is reused, so
 * `===` tells whether it has changed.
 */
interface FleetPath {
  readonly path: readonly string[];
  readonly isFile: boolean;
  readonly variants: readonly Variant[];
}

/** The folders of the last projection, by path, so that the next one rewrites only those that changed. */
export type ProjectionMemo = SweptCache<{ children?: readonly FleetPath[]; folder?: FleetPath }>;

/**
 * Caches each binding's files: first by the binding, and then by its sealed copies if it has any, or
 * else by the binding again.
 */
const filesByBinding = new WeakMap<Binding, WeakMap<object, FleetPath[]>>();

function filesOf(ledger: Ledger, binding: Binding): FleetPath[] {
  const list = (): FleetPath[] =>
    [...groupBy(binding.released, ({ name }) => name)].map(([name, groups]) => ({
      path: workPath(objectKeyOf(binding, { name })),
      isFile: true,
      variants: groups
        .flatMap((group) => deliveriesOf(ledger, binding, group))
        .map(({ clusters, work }) => ({ clusters, oid: work.id })),
    }));
  // A Job's later shares have names, and so seals, of their own.
  if (binding.released.some((group) => group.name !== undefined && mayBeSealed(binding.resource, group.work)))
    return list();
  const sealed = ledger.seals?.get(keyOf(binding.resource));
  return ensure(
    ensure(filesByBinding, binding, () => new WeakMap<object, FleetPath[]>()),
    sealed ?? binding,
    list,
  );
}

/** Stands for the folder `order` in the memo, where it must differ from every namespace's folder of Works. */
const ORDER_KEY = '_order';
const filesByOrderRecord = new WeakMap<OrderRecord, FleetPath>();

function orderFileOf(store: ObjectStore, record: OrderRecord): FleetPath {
  const known = filesByOrderRecord.get(record);
  if (known?.variants.every(({ oid }) => store.has(oid))) return known;
  const { key, groups } = record;
  const variants = groups.map(({ clusters, ...entry }) => ({ clusters, oid: writeOrderFile(store, key, entry) }));
  const file = { path: [ORDER_KEY, ...orderPath(key)], isFile: true, variants };
  filesByOrderRecord.set(record, file);
  return file;
}

function treesOf({ variants }: FleetPath): Map<string, Oid> {
  return new Map(variants.flatMap(({ clusters, oid }) => clusters.names.map((name) => [name, oid] as const)));
}

function projectFolder(
  store: ObjectStore,
  path: readonly string[],
  files: readonly FleetPath[],
  memo: ProjectionMemo,
): FleetPath {
  const children = [...groupBy(files, (file) => file.path[path.length] ?? '')].flatMap(([name, inside]) =>
    inside[0]?.path.length === path.length + 1 ? inside : projectFolder(store, [...path, name], inside, memo),
  );
  const last = memo.get(path.join('/'), () => ({}));
  const isUnchanged =
    last.children?.length === children.length && children.every((each, at) => each === last.children?.[at]);
  // The store drops trees that were never pushed, so check that the cached ones are still there.
  if (isUnchanged && last.folder?.variants.every(({ oid }) => store.has(oid))) return last.folder;
  const folder = { path, isFile: false, variants: writeVariants(store, children) };
  Object.assign(last, { children, folder });
  return folder;
}

/** Writes one tree for each group of clusters whose folder has the same entries. */
function writeVariants(store: ObjectStore, children: readonly FleetPath[]): Variant[] {
  const entriesBySet = new Map<ClusterSet, TreeEntry[]>();
  for (const { path, isFile, variants } of children) {
    const [name = '', mode] = [path.at(-1), isFile ? '100644' : '040000'] as const;
    for (const { clusters, oid } of variants) ensure(entriesBySet, clusters, () => []).push({ name, mode, oid });
  }
  const entryLists = [...entriesBySet.values()];
  const listsByCluster = new Map<string, number[]>();
  [...entriesBySet.keys()].forEach((set, index) => {
    for (const cluster of set.names) ensure(listsByCluster, cluster, () => []).push(index);
  });
  return [...groupBy(listsByCluster, ([, indexes]) => indexes.join()).values()].map((group) => {
    const entries: TreeEntry[] = [];
    for (const index of group[0]?.[1] ?? []) for (const entry of entryLists[index] ?? []) entries.push(entry);
    return { clusters: ClusterSet.of(group.map(([cluster]) => cluster)), oid: writeFolder(store, entries) };
  });
}

/** By cluster, the grants whose Works are released there. A sealed Secret goes by the id of the cluster's own copy. */
function approvedRecreations(ledger: Ledger): Map<string, ApprovedRecreation[]> {
  const byCluster = new Map<string, ApprovedRecreation[]>();
  for (const binding of ledger.bindings.values()) {
    for (const { cluster, work, uid } of binding.recreateGrants ?? []) {
      const group = binding.released.find((each) => each.work.id === work && each.clusters.has(cluster));
      const [delivery] = group ? deliveriesOf(ledger, binding, { ...group, clusters: ClusterSet.of([cluster]) }) : [];
      if (delivery) ensure(byCluster, cluster, () => []).push({ work: delivery.work.id, uid });
    }
  }
  return byCluster;
}

/** Returns, by cluster, the tree that its work branch should have. The store must hold the ledger's commit. */
export function projectLedger(
  store: ObjectStore,
  ledger: Ledger,
  memo: ProjectionMemo = new SweptCache(),
): Map<string, Oid> {
  const files = [...ledger.bindings.values()].flatMap((binding) => filesOf(ledger, binding));
  const works = treesOf(projectFolder(store, [], files, memo));
  const orderFiles = Array.from(ledger.ordering?.values() ?? [], (record) => orderFileOf(store, record));
  const order = treesOf(projectFolder(store, [ORDER_KEY], orderFiles, memo));
  memo.sweep();
  const trees = new Map<string, Oid>();
  const recreations = approvedRecreations(ledger);
  for (const [name, member] of ledger.members) {
    const settings = { ...settingsOf(member), rules: ledger.rules, recreate: recreations.get(name) };
    trees.set(name, writeWorkRoot(store, settings, works.get(name), order.get(name)));
  }
  return trees;
}

function settingsOf(member: Member): WorkSettings {
  const { heartbeatSeconds, takesTurns, leaving, gatewayUrl, agentKeys, move, movedFrom } = member;
  const { sequence = 0, lastAccepted } = movedFrom ?? {};
  return {
    heartbeatSeconds,
    takesTurns,
    keepWorkloads: leaving?.keepWorkloads,
    gateway: gatewayUrl,
    agentKeys: gatewayUrl === undefined ? undefined : agentKeys,
    moveTo: move?.url,
    movedAfter: lastAccepted === undefined ? undefined : { sequence, lastAccepted },
  };
}
