import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import { SweptCache, ensure, groupBy } from '../base/collections.js';
import { digest } from '../base/json.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { MAX_FOLDER_ENTRIES, SplitFolderWriter } from './split-folder.js';

/** The longest part of a path. Three such parts still fit in Windows' limit of 260 characters. */
const PART_LIMIT = 72;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

function percentEncode(text: string): string {
  return [...Buffer.from(text)].map((byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
}

/**
 * Makes text safe as a file name: percent-encodes `unsafe` characters, a leading or trailing dot and Windows device
 * names, and shortens a long name with a hash. `%`, `_` and `~` are always escaped, so a name cannot collide with an
 * escape, with folders such as `_cluster`, or with the `~hash` of a shortened name.
 */
function pathPart(text: string, unsafe: RegExp): string {
  let part = text.replace(unsafe, percentEncode).replace(/^\.|\.$/g, percentEncode);
  if (WINDOWS_DEVICE.test(part)) part = percentEncode(part.charAt(0)) + part.slice(1);
  return part.length <= PART_LIMIT ? part : `${part.slice(0, PART_LIMIT - 21)}~${digest(text)}`;
}

/**
 * The path of a resource, as `[namespace, Kind.group, name]`. Paths are unique even on a file system that ignores case.
 * A kind keeps its capitals, because a source may not hold two kinds that differ only in case.
 */
export function resourcePath(key: ResourceKey): [string, string, string] {
  const { group, kind, namespace, name } = identityOf(key);
  const lowerCase = /[^a-z0-9.-]/gu;
  return [
    namespace ? pathPart(namespace, lowerCase) : '_cluster',
    pathPart(group ? `${kind}.${group}` : kind, /[^A-Za-z0-9.-]/gu),
    pathPart(name, lowerCase),
  ];
}

/** Writes one folder, split into subfolders if it is large. */
export function writeFolder(store: ObjectStore, entries: readonly TreeEntry[]): Oid {
  return entries.length <= MAX_FOLDER_ENTRIES
    ? store.writeTree(entries)
    : new SplitFolderWriter().write(store, entries);
}

type FileList = readonly { path: readonly string[]; oid: Oid }[];

/** By store, and then by the folder's path: the writers of the large folders in the last tree that was written. */
const splitFolders = new WeakMap<ObjectStore, SweptCache<SplitFolderWriter>>();

/** Writes a tree of files, each given by the parts of its path, and returns the root. Large folders are split. */
export function writeFolders(store: ObjectStore, files: FileList): Oid {
  const writers = ensure(splitFolders, store, () => new SweptCache<SplitFolderWriter>());
  const write = (folder: readonly string[], below: FileList): Oid => {
    const entries = Array.from(
      groupBy(below, ({ path }) => path[folder.length] ?? ''),
      ([name, inside]): TreeEntry => {
        const file = inside.find(({ path }) => path.length === folder.length + 1);
        return file
          ? { name, mode: '100644', oid: file.oid }
          : { name, mode: '040000', oid: write([...folder, name], inside) };
      },
    );
    if (entries.length <= MAX_FOLDER_ENTRIES) return store.writeTree(entries);
    return writers.get(folder.join('/'), () => new SplitFolderWriter()).write(store, entries);
  };
  const root = write([], files);
  // Drop the writers of folders that this tree no longer has. A long-running hub would otherwise keep the entries of
  // every large namespace that it has ever had in memory.
  writers.sweep();
  return root;
}
