import { SweptCache, groupBy } from '../base/collections.js';
import { digest } from '../base/json.js';
import type { ObjectStore } from '../git/object-store.js';
import { type Oid, TREE_MODE, type TreeEntry } from '../git/objects/codec.js';

/**
 * A folder with more entries than this is split into subfolders. Changing the value changes the git tree ids of
 * existing branches, so it is part of the stored format (FORMAT_VERSION 1).
 */
export const MAX_FOLDER_ENTRIES = 256;

interface HashedEntry extends TreeEntry {
  /**
   * A hex hash of the entry's name, which decides where the entry goes: a hash that starts with `3a` puts it in the
   * subfolder `_3`, or in `_3/_a` if `_3` is itself too large, and so on.
   */
  readonly hash: string;
}

/**
 * Writes a large folder as subfolders `_0` to `_f`, nested as deep as needed. Git stores a folder's whole listing again
 * whenever one file in it changes, so small folders keep each commit small.
 *
 * Use the same instance for the next version of the folder: it then skips the subfolders that have not changed. That
 * matters for a ledger's `works/`, which has 50,000 files in a fleet of 1,000 clusters with 50 overridden resources, of
 * which most decisions change only a few.
 */
export class SplitFolderWriter {
  /**
   * The entries of the last `write`, by name. The same object is reused for an unchanged entry, so `===` tells whether
   * an entry has changed.
   */
  #entries = new Map<string, HashedEntry>();
  /** The last version of each subfolder, by the digits of the hash that lead to it. */
  readonly #subfolders = new SweptCache<{ entries?: readonly HashedEntry[]; oid?: Oid }>();

  write(store: ObjectStore, entries: readonly TreeEntry[]): Oid {
    const previous = this.#entries;
    this.#entries = new Map();
    const hashed = entries.map(({ name, mode, oid }) => {
      const known = previous.get(name);
      const entry = known?.oid === oid && known.mode === mode ? known : { name, mode, oid, hash: digest(name) };
      this.#entries.set(entry.name, entry);
      return entry;
    });
    const tree = this.#writeSubfolder(store, hashed, '');
    this.#subfolders.sweep();
    return tree;
  }

  #writeSubfolder(store: ObjectStore, entries: readonly HashedEntry[], digits: string): Oid {
    if (entries.length > MAX_FOLDER_ENTRIES) {
      const byDigit = groupBy(entries, ({ hash }) => hash.charAt(digits.length));
      const subfolders = Array.from(byDigit, ([digit, inside]): TreeEntry => {
        return { name: `_${digit}`, mode: TREE_MODE, oid: this.#writeSubfolder(store, inside, digits + digit) };
      });
      return store.writeTree(subfolders);
    }
    const last = this.#subfolders.get(digits, () => ({}));
    const isUnchanged =
      last.entries?.length === entries.length && entries.every((each, at) => each === last.entries?.[at]);
    // The store drops trees that were never pushed, so the last tree may be gone.
    if (isUnchanged && last.oid && store.hasWholeTree(last.oid)) return last.oid;
    const oid = store.writeTree(entries);
    Object.assign(last, { entries, oid });
    return oid;
  }
}
