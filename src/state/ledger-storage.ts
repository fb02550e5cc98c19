// What a section of the ledger uses to declare its stored form. Everything here works on git objects in memory.
import { z } from 'zod';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { PropagationSpec } from '../api/source/policy.js';
import { compareText } from '../base/json.js';
import { linesOf } from '../base/sorted-lines.js';
import type { ObjectStore } from '../git/object-store.js';
import { type Oid, type TreeEntry, isOid } from '../git/objects/codec.js';
import { findEntry, listFiles } from '../git/trees.js';
import { StateError, checked, listOf, parseJson, readJson, writeJson } from './format.js';
import { internedClusterSet, internedPolicy, internedWork } from './interned.js';

/** The git object store, under the name by which sections get it: they may not import git/ themselves. */
export type LedgerStore = ObjectStore;

export interface StoredFile {
  readonly path: string[];
  readonly oid: Oid;
}

/** What one section adds to the ledger's tree. */
export interface StoredParts {
  readonly files?: readonly StoredFile[];
  /** Finished git trees, to be placed at the top of the ledger's tree. */
  readonly folders?: readonly TreeEntry[];
  /**
   * The section's JSON files refer to cluster sets, policies and Works by id. List here each one that they refer to, so
   * that the ledger stores its content, once.
   */
  readonly clusterSets?: Iterable<ClusterSet>;
  readonly policies?: Iterable<PropagationSpec>;
  readonly works?: Iterable<WorkFile>;
}

/** A small section is a field of ledger.json, under the section's name. Its schema must accept a missing field. */
interface HeaderStorage<Value> {
  readonly headerSchema: z.ZodType<Value>;
  readonly write?: (value: Value, store: LedgerStore) => StoredParts;
}

/** Any other section has files of its own. `read` must also cope with a ledger from before the section existed. */
export interface FileStorage<Value> {
  readonly write: (value: Value, store: LedgerStore) => StoredParts;
  readonly read: (tree: LedgerTree) => Value;
  /** A folder whose files can each be read alone. Before it pushes a ledger, the hub reads back those that changed. */
  readonly recordFolder?: string;
}

export type SectionStorage<Value> = HeaderStorage<Value> | FileStorage<Value>;

/** Building blocks for the schemas of stored sections. */
export const stored = {
  /** An optional string. */
  text: z.string().optional(),
  /** An optional boolean. */
  flag: z.boolean().optional(),
  count: z.number().int().min(0),
  oid: z.string().refine(isOid, 'Not a git object id'),
  resource: z.object({ apiVersion: z.string(), kind: z.string(), namespace: z.string().optional(), name: z.string() }),
  skippedPeriod: z.object({ after: z.number().optional(), before: z.number() }),
  /** A set of clusters that is stored as their names, and not by an id. */
  clusterNames: z.array(z.string()).transform((names) => ClusterSet.of(names)),
  /** Use this instead of `z.array` for a list that can be long. */
  list: listOf,
  // These three read an id, and give the value that it stands for.
  clusters: internedClusterSet,
  policy: internedPolicy,
  work: internedWork,
};

/** A stored ledger that is being read. Each method throws a StateError if what it reads is malformed. */
export class LedgerTree {
  constructor(
    private readonly store: ObjectStore,
    private readonly tree: Oid,
  ) {}

  has(path: string): boolean {
    return findEntry(this.store, this.tree, path) !== undefined;
  }

  readFile<Value>(path: string, schema: z.ZodType<Value>): Value {
    return readJson(this.store, this.tree, path, schema);
  }

  /** Reads each JSON file below a folder. A missing folder is empty. */
  readFolder<Value>(folder: string, schema: z.ZodType<Value>): Value[] {
    return this.#list(folder).map(({ path, oid }) => checked(path, schema, parseJson(this.store, oid, path)));
  }

  /** The content of each file below a folder, with its path from there. A missing folder is empty. */
  readFiles(folder: string): { path: string; data: Buffer }[] {
    const entry = findEntry(this.store, this.tree, folder);
    const files = entry ? listFiles(this.store, entry.oid) : [];
    return files.map(({ path, oid }) => ({ path, data: this.store.readBlob(oid) }));
  }

  /** Reads the lines of all text files below a folder. A missing folder is empty. */
  readLines(folder: string): string[] {
    return this.#list(folder).flatMap(({ path, oid }) => {
      const text = this.store.readBlob(oid).toString();
      if (!text.endsWith('\n')) throw new StateError('Malformed', `${path} is cut off: it does not end with a newline`);
      return linesOf(text);
    });
  }

  #list(folder: string): { path: string; oid: Oid }[] {
    const entry = findEntry(this.store, this.tree, folder);
    const files = entry ? listFiles(this.store, entry.oid) : [];
    // The hub never writes two equal files, since each names its own record. A crafted tree that repeats a few subtrees
    // could otherwise make a reader parse one file a million times.
    if (new Set(files.map(({ oid }) => oid)).size < files.length)
      throw new StateError(
        'Malformed',
        `${folder} holds one file twice, under different names, which the hub never writes`,
      );
    return files.map(({ path, oid }) => ({ path: `${folder}/${path}`, oid }));
  }
}

export const jsonFile = (store: LedgerStore, path: string[], value: unknown): StoredFile => ({
  path,
  oid: writeJson(store, value),
});

export const folderEntry = (name: string, oid: Oid): TreeEntry => ({ name, mode: '040000', oid });

const writtenFiles = new WeakMap<object, StoredFile>();

/**
 * Calls `write` to store a record's file, unless this same record object was written before and the store still has the
 * file. The record must never be mutated.
 */
export function cachedFile(store: LedgerStore, record: object, write: () => StoredFile): StoredFile {
  const known = writtenFiles.get(record);
  if (known && store.has(known.oid)) return known;
  const file = write();
  writtenFiles.set(record, file);
  return file;
}

interface ListFileOptions<Item> {
  /** The record's key in the section's map. */
  readonly keyOf: (item: Item) => string;
  /** Write the records in the order of their keys, and not in the order of the map. */
  readonly isSorted?: boolean;
  /** A ledger without the file is malformed. Leave this unset for a new section, which older ledgers do not have. */
  readonly isRequired?: boolean;
  /** The cluster sets, Works and folders that the records refer to. */
  readonly references?: (items: readonly Item[], store: LedgerStore) => Omit<StoredParts, 'files'>;
}

/** Stores a map of small records as one JSON file that holds a list. */
export function inListFile<Item>(
  path: string,
  itemSchema: z.ZodType<Item>,
  { keyOf, isSorted, isRequired, references }: ListFileOptions<Item>,
): SectionStorage<ReadonlyMap<string, Item>> {
  const schema = listOf(itemSchema);
  return {
    write(map, store) {
      const items = [...map.values()];
      if (isSorted) items.sort((a, b) => compareText(keyOf(a), keyOf(b)));
      return { ...references?.(items, store), files: [jsonFile(store, [path], items)] };
    },
    read(tree) {
      const items = isRequired || tree.has(path) ? tree.readFile(path, schema) : [];
      return new Map(items.map((item) => [keyOf(item), item]));
    },
  };
}

interface RecordFolderOptions<Item> {
  /** The record's key in the section's map. */
  readonly keyOf: (item: Item) => string;
  /** The record's path below the folder. `resourcePath` gives parts that are safe to check out on any system. */
  readonly pathOf: (item: Item) => string[];
  /** The JSON to store, if that is not the record itself. */
  readonly toJson?: (item: Item) => unknown;
}

/**
 * Stores a map as a folder with one JSON file for each record. Use this if there can be many records, or large ones.
 */
export function inRecordFolder<Item>(
  folder: string,
  itemSchema: z.ZodType<Item>,
  { keyOf, pathOf, toJson = (item): Item => item }: RecordFolderOptions<Item>,
): FileStorage<ReadonlyMap<string, Item>> {
  return {
    recordFolder: folder,
    write: (map, store) => ({
      files: Array.from(map.values(), (item) => jsonFile(store, [folder, ...pathOf(item)], toJson(item))),
    }),
    read: (tree) => new Map(tree.readFolder(folder, itemSchema).map((item) => [keyOf(item), item])),
  };
}
