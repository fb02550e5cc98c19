// Converts between a git tree and the list of files that the source loader reads.
import type { ObjectStore } from '../git/object-store.js';
import { type Oid, SUBMODULE_MODE, TREE_MODE, type TreeEntry } from '../git/objects/codec.js';
import { listFiles } from '../git/trees.js';
import type { SourceFile } from '../source/files/source-file.js';
import type { UsedPaths } from '../source/files/tree.js';

const KINDS: Partial<Record<string, SourceFile['kind']>> = { '120000': 'symlink', [SUBMODULE_MODE]: 'submodule' };

export function sourceFilesOf(store: ObjectStore, tree: Oid): SourceFile[] {
  return listFiles(store, tree).map(({ path, mode, oid }) => {
    // Hold on to the content. A chart may be read much later, when the store has dropped this tree.
    const content = mode === SUBMODULE_MODE ? Buffer.of() : store.readBlob(oid);
    return { path, kind: KINDS[mode] ?? 'file', id: oid, size: content.length, read: () => content };
  });
}

/** Returns the tree reduced to the files and folders that a load used. The result loads to the same source. */
export function pruneTree(store: ObjectStore, root: Oid, { files, folders }: UsedPaths): Oid {
  const prune = (tree: Oid, prefix: string): TreeEntry[] =>
    store.readTree(tree).flatMap((entry): TreeEntry[] => {
      const path = prefix + entry.name;
      if (entry.mode !== TREE_MODE) return files.has(path) ? [entry] : [];
      const kept = prune(entry.oid, `${path}/`);
      if (kept.length === 0 && !folders.has(path)) return [];
      return [{ ...entry, oid: store.writeTree(kept.length > 0 ? kept : [placeholder(store)]) }];
    });
  return store.writeTree(prune(root, ''));
}

/** Git cannot store an empty folder, so a folder that must exist gets a .gitkeep file. */
function placeholder(store: ObjectStore): TreeEntry {
  return { name: '.gitkeep', mode: '100644', oid: store.writeBlob('') };
}
