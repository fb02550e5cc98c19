import type { Builds } from '../api/source/builds.js';
import { ensure, groupBy } from '../base/collections.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { type LedgerTree, folderEntry } from './ledger-storage.js';
import { writeFolder } from './paths.js';

const FOLDER = 'builds';

/** Most decisions change no build, and most changes leave most files as they are. Neither is hashed again. */
const trees = new WeakMap<Builds, Oid>();
const blobs = new WeakMap<Buffer, Oid>();

/** The ledger's folder of builds, with a subfolder for each source's tree. None if there are no builds. */
export function writeBuilds(store: ObjectStore, byTree: ReadonlyMap<string, Builds> = new Map()): TreeEntry[] {
  const folders = [...byTree].map(([tree, builds]) => folderEntry(tree, writeFiles(store, builds)));
  return folders.length > 0 ? [folderEntry(FOLDER, store.writeTree(folders))] : [];
}

function writeFiles(store: ObjectStore, builds: Builds): Oid {
  const known = trees.get(builds);
  if (known && store.hasWholeTree(known)) return known;
  const entries = [...builds.files].map(([name, data]): TreeEntry => {
    const oid = ensure(blobs, data, () => store.writeBlob(data));
    return { name, mode: '100644', oid: store.has(oid) ? oid : store.writeBlob(data) };
  });
  const tree = writeFolder(store, entries);
  trees.set(builds, tree);
  return tree;
}

/** Parses nothing. The loader reads the files when it needs them, and builds again if they are damaged. */
export function readBuilds(tree: LedgerTree): ReadonlyMap<string, Builds> | undefined {
  const files = tree.readFiles(FOLDER).map(({ path, data }) => ({ parts: path.split('/'), data }));
  const byTree = [...groupBy(files, ({ parts }) => parts[0] ?? '')].map(
    ([source, own]) => [source, { files: new Map(own.map(({ parts, data }) => [parts.at(-1) ?? '', data])) }] as const,
  );
  return byTree.length > 0 ? new Map(byTree) : undefined;
}
