import { sum } from '../base/collections.js';
import { SECTION_NAMES, sectionOf } from '../decide/sections.js';
import { formatMib } from '../git/limits.js';
import type { ObjectStore } from '../git/object-store.js';
import { type Oid, TREE_MODE, type TreeEntry } from '../git/objects/codec.js';
import { treeBytes } from '../git/objects/tree-size.js';
import { isUnreadable } from './format.js';
import { readLedgerTree } from './ledger-branch.js';

const MIB = 2 ** 20;

/** The largest ledger that the hub pushes. It fits in one fetch response even if none of it can be compressed. */
export const MAX_LEDGER_BYTES = 512 * MIB;
/** An earlier release may have written a ledger over the limit. Each decision may grow such a ledger by this much. */
const OVERSIZED_GROWTH_BYTES = 16 * MIB;
/** Folders whose files can each be validated alone, so that unchanged ones can be skipped. */
const RECORD_FOLDERS = new Set(
  SECTION_NAMES.map((name) => sectionOf(name).storage).map((storage) => 'read' in storage && storage.recordFolder),
);

/**
 * Returns why the ledger in `tree` could not be read back, or undefined if it can. `previous` is the tree of the ledger
 * that it replaces, which is known to be readable.
 */
export function findUnreadable(
  store: ObjectStore,
  tree: Oid,
  previous: Oid | undefined,
  maxBytes = MAX_LEDGER_BYTES,
): string | undefined {
  const bytes = treeBytes(store, tree, maxBytes);
  if (bytes > maxBytes && !wasAlreadyOversized(bytes, previous ? treeBytes(store, previous, maxBytes) : 0, maxBytes))
    return `the ledger would come to ${formatMib(bytes)}, and the limit is ${formatMib(maxBytes)}. ${describeParts(store, tree)}`;
  try {
    readLedgerTree(store, changedRecords(store, tree, previous));
    return undefined;
  } catch (error) {
    if (isUnreadable(error)) return error.message;
    throw error;
  }
}

function wasAlreadyOversized(bytes: number, previousBytes: number, maxBytes: number): boolean {
  return previousBytes > maxBytes && bytes <= previousBytes + OVERSIZED_GROWTH_BYTES;
}

function describeParts(store: ObjectStore, tree: Oid): string {
  const parts = store
    .readTree(tree)
    .map(({ name, mode, oid }) => ({
      name,
      bytes: mode === TREE_MODE ? treeBytes(store, oid, 0) : store.readBlob(oid).length,
    }))
    .sort((a, b) => b.bytes - a.bytes);
  const large = parts.filter(({ bytes }) => bytes >= sum(parts.map((part) => part.bytes)) / 10);
  return `The ledger's largest parts are ${large.map(({ name, bytes }) => `${name} (${formatMib(bytes)})`).join(', ')}`;
}

/**
 * Builds a smaller ledger tree with all top-level files but only the records that differ from `previous`. Validating
 * that costs time in proportion to the decision, not to the fleet.
 */
function changedRecords(store: ObjectStore, tree: Oid, previous: Oid | undefined): Oid {
  const changed = (folder: Oid, before: Oid | undefined, isTop: boolean): TreeEntry[] => {
    const earlier = new Map(before ? store.readTree(before).map((entry) => [entry.name, entry]) : []);
    return store.readTree(folder).flatMap((entry) => {
      const old = earlier.get(entry.name);
      if (entry.mode !== TREE_MODE) return isTop || old?.oid !== entry.oid ? [entry] : [];
      if (old?.oid === entry.oid || (isTop && !RECORD_FOLDERS.has(entry.name))) return [];
      return old?.mode === TREE_MODE
        ? [{ ...entry, oid: store.writeTree(changed(entry.oid, old.oid, false)) }]
        : [entry];
    });
  };
  return store.writeTree(changed(tree, previous, true));
}
