import { GitError } from './errors.js';
import { LIMITS, formatMib } from './limits.js';
import type { ObjectStore } from './object-store.js';
import { type FileMode, type Oid, TREE_MODE, type TreeEntry, isEntryName } from './objects/codec.js';

export interface FileEntry {
  readonly path: string;
  readonly mode: FileMode;
  readonly oid: Oid;
}

interface Folder {
  readonly files: TreeEntry[];
  readonly folders: Map<string, Folder>;
}

/**
 * Writes the trees that place each blob at its path, such as `a/b/c`, as a regular file. Returns the root tree's id.
 */
export function writeFiles(store: ObjectStore, files: ReadonlyMap<string, Oid>): Oid {
  const root: Folder = { files: [], folders: new Map() };
  for (const [path, oid] of files) {
    const names = path.split('/');
    checkPathSize(path, names.length);
    const name = names.pop() ?? '';
    let folder = root;
    for (const folderName of names) {
      let child = folder.folders.get(folderName);
      if (!child) folder.folders.set(folderName, (child = { files: [], folders: new Map() }));
      folder = child;
    }
    folder.files.push({ name, mode: '100644', oid });
  }
  return writeFolder(store, root);
}

function writeFolder(store: ObjectStore, { files, folders }: Folder): Oid {
  const trees = Array.from(folders, ([name, folder]): TreeEntry => {
    return { name, mode: TREE_MODE, oid: writeFolder(store, folder) };
  });
  return store.writeTree([...files, ...trees]);
}

/**
 * Lists every file, symbolic link and submodule under a tree, sorted by path. Throws on a path that would escape the
 * tree.
 */
export function listFiles(store: ObjectStore, tree: Oid): FileEntry[] {
  const files: FileEntry[] = [];
  let [count, length] = [0, 0];
  const visit = (folder: Oid, prefix: string, depth: number): void => {
    for (const { name, mode, oid } of store.readTree(folder)) {
      const path = prefix + name;
      if (++count > LIMITS.listedEntries) {
        throw new GitError('TooLarge', `Git tree ${tree} has more than ${LIMITS.listedEntries} files and folders.`);
      }
      if ((length += path.length) > LIMITS.listedPathBytes)
        throw new GitError(
          'TooLarge',
          `The paths in git tree ${tree} come to over ${formatMib(LIMITS.listedPathBytes)}.`,
        );
      checkPathSize(path, depth);
      if (!isEntryName(name)) {
        throw new GitError(
          'Corrupt',
          `Git tree ${tree} has the unsafe path ${JSON.stringify(path)}. Rename or remove that path.`,
        );
      }
      if (mode === TREE_MODE) visit(oid, `${path}/`, depth + 1);
      else files.push({ path, mode, oid });
    }
  };
  visit(tree, '', 1);
  return files.sort((a, b) => (a.path < b.path ? -1 : Number(a.path > b.path)));
}

/** Finds the entry at a path. `''` and `'.'` mean the tree itself. Symbolic links are not followed. */
export function findEntry(store: ObjectStore, tree: Oid, path: string): TreeEntry | undefined {
  let entry: TreeEntry | undefined = { name: '', mode: TREE_MODE, oid: tree };
  for (const name of path.split('/')) {
    if (name === '' || name === '.') continue;
    if (entry?.mode !== TREE_MODE) return undefined;
    entry = store.readTree(entry.oid).find((child) => child.name === name);
  }
  return entry;
}

function checkPathSize(path: string, depth: number): void {
  if (depth <= LIMITS.pathDepth && path.length <= LIMITS.pathLength) return;
  throw new GitError(
    'TooLarge',
    `The path that starts ${JSON.stringify(path.slice(0, 80))} has more than ${LIMITS.pathDepth} levels or ` +
      `${LIMITS.pathLength} characters.`,
  );
}
