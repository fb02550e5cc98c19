import { type ResourceKey, identityOf } from '../api/kubernetes/identity.js';
import { groupBy } from '../base/collections.js';
import { digest } from '../base/json.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';

const FOLDER_LIMIT = 256;
/** Three parts of this length still fit Windows' 260 characters. */
const PART_LIMIT = 72;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

function percentEncode(text: string): string {
  return [...Buffer.from(text)].map((byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
}

/** Escapes `unsafe` characters and whatever Windows or git would refuse. `%`, `_` and `~` are always escaped, so we may use them. */
function pathPart(text: string, unsafe: RegExp): string {
  let part = text.replace(unsafe, percentEncode).replace(/^\.|\.$/g, percentEncode);
  if (WINDOWS_DEVICE.test(part)) part = percentEncode(part.charAt(0)) + part.slice(1);
  return part.length <= PART_LIMIT ? part : `${part.slice(0, PART_LIMIT - 21)}~${digest(text)}`;
}

/**
 * `[namespace, Kind.group, name]`, different for every resource even where the file system ignores case. A kind keeps
 * its capitals, since a source may not hold two that differ only in those.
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

/** Writes a folder, as subfolders `_0` to `_f` if it is large, so that one change rewrites little. */
export function writeFolder(store: ObjectStore, entries: readonly TreeEntry[]): Oid {
  if (entries.length <= FOLDER_LIMIT) return store.writeTree(entries);
  const split = (hashed: readonly { entry: TreeEntry; hash: string }[], level: number): Oid =>
    store.writeTree(
      hashed.length <= FOLDER_LIMIT
        ? hashed.map(({ entry }) => entry)
        : Array.from(
            groupBy(hashed, ({ hash }) => hash.charAt(level)),
            ([digit, bucket]): TreeEntry => ({
              name: `_${digit}`,
              mode: '040000',
              oid: split(bucket, level + 1),
            }),
          ),
    );
  return split(
    entries.map((entry) => ({ entry, hash: digest(entry.name) })),
    0,
  );
}

/** Writes files, given by their path's parts, with every folder split as `writeFolder` does. */
export function writeFolders(
  store: ObjectStore,
  files: readonly { path: readonly string[]; oid: Oid }[],
  depth = 0,
): Oid {
  const entries = [...groupBy(files, ({ path }) => path[depth] ?? '')].map(([name, inside]): TreeEntry => {
    const file = inside.find(({ path }) => path.length === depth + 1);
    return file
      ? { name, mode: '100644', oid: file.oid }
      : { name, mode: '040000', oid: writeFolders(store, inside, depth + 1) };
  });
  return writeFolder(store, entries);
}
