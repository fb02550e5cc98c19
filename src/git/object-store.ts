import { GitError } from './errors.js';
import {
  type Commit,
  type GitObject,
  type ObjectType,
  type Oid,
  SUBMODULE_MODE,
  TREE_MODE,
  type TreeEntry,
  decodeCommit,
  decodeTree,
  encodeCommit,
  encodeTree,
  hashObject,
} from './objects/codec.js';
import { withSignature } from './objects/signature.js';
import { type ChangedEntry, treeChanges } from './objects/tree-changes.js';

/**
 * A parsed tree takes several times the memory of its bytes, so the cache of parsed trees is cleared at this many
 * entries.
 */
const MAX_PARSED_ENTRIES = 100_000;

/** The hub reads the tips of thousands of branches at every step, so commits up to this size are cached once parsed. */
const MAX_PARSED_COMMIT_BYTES = 2048;

/** The approximate memory that a stored object uses, besides its data. */
const OVERHEAD_BYTES = 300;

/**
 * Copies data into a separate allocation. A slice would keep its whole pack, or a slab of Node's buffer pool, from
 * being freed.
 */
function copyOf(data: Uint8Array | string): Buffer {
  const copy = Buffer.allocUnsafeSlow(Buffer.byteLength(data));
  if (typeof data === 'string') copy.write(data);
  else copy.set(data);
  return copy;
}

interface Walk {
  readonly found: Set<Oid>;
  readonly files: Set<Oid>;
  readonly except: ReadonlySet<Oid>;
}

/** Overrides the default name or email on the commits that this process writes. */
export type Committer = Partial<Commit['author']>;

/** An in-memory git object database. Returned buffers are not copies, so callers must not modify them. */
export class ObjectStore {
  readonly #objects = new Map<Oid, GitObject>();
  readonly #completeTrees = new Set<Oid>();
  readonly #parsedTrees = new Map<Oid, readonly TreeEntry[]>();
  readonly #parsedCommits = new Map<Oid, Commit>();
  readonly #pins = new Set<readonly Oid[]>();
  #parsedEntries = 0;
  #lastCompleteRoot: Oid | undefined;
  #bytes = 0;
  #retainedBytes = 0;

  /** If `sign` is given, `writeCommit` signs every commit with it. */
  constructor(
    private readonly sign?: (commit: Buffer) => string,
    readonly committer: Committer = {},
  ) {}

  get size(): number {
    return this.#objects.size;
  }

  /** The approximate memory that the objects take. */
  get bytes(): number {
    return this.#bytes;
  }

  /**
   * Whether the store has grown by half since the last garbage collection (`retain`). That walks every tree, so callers
   * with large stores run it only when this is true.
   */
  get needsPruning(): boolean {
    return this.#bytes > 1.5 * this.#retainedBytes;
  }

  has(oid: Oid): boolean {
    return this.#objects.has(oid);
  }

  read(oid: Oid): GitObject {
    const object = this.#objects.get(oid);
    if (!object)
      throw new GitError(
        'MissingObject',
        `Git object ${oid} is missing. If this repeats, check the repository with "git fsck".`,
      );
    return object;
  }

  write(type: ObjectType, data: Uint8Array | string): Oid {
    const oid = hashObject(type, data);
    if (!this.#objects.has(oid)) this.#put(oid, { type, data: copyOf(data) });
    return oid;
  }

  /**
   * Stores an object without hashing it again. The caller must have computed `oid` from the data, and must not modify
   * the data.
   */
  adopt(oid: Oid, { type, data }: GitObject): void {
    if (!this.#objects.has(oid))
      this.#put(oid, { type, data: data.length === data.buffer.byteLength ? data : copyOf(data) });
  }

  /** Takes a commit and its files from another store, sharing their buffers. Does nothing if this store has them. */
  adoptCommit(from: ObjectStore, commit: Oid): void {
    if (this.hasWholeCommit(commit)) return;
    const root = from.readCommit(commit).tree;
    const isComplete = (tree: Oid | undefined): boolean => tree !== undefined && this.#completeTrees.has(tree);
    const trees = new Map(isComplete(root) ? [] : [[root, this.#lastCompleteRoot]]);
    for (const [tree, similar] of trees) {
      this.adopt(tree, from.read(tree));
      for (const { mode, oid, was } of this.#entriesNotIn(tree, isComplete(similar) ? similar : undefined)) {
        if (mode === TREE_MODE) {
          if (!isComplete(oid)) trees.set(oid, was);
        } else if (mode !== SUBMODULE_MODE && !this.has(oid)) this.adopt(oid, from.read(oid));
      }
    }
    for (const tree of trees.keys()) this.#completeTrees.add(tree);
    this.#lastCompleteRoot = root;
    this.adopt(commit, from.read(commit));
  }

  #put(oid: Oid, object: GitObject): void {
    this.#objects.set(oid, object);
    this.#bytes += object.data.length + OVERHEAD_BYTES;
  }

  writeBlob(data: string | Uint8Array): Oid {
    return this.write('blob', data);
  }

  readBlob(oid: Oid): Buffer {
    return this.#readAs('blob', oid);
  }

  /** The entries need not be sorted. */
  writeTree(entries: Iterable<TreeEntry>): Oid {
    const listed = [...entries];
    const tree = this.write('tree', encodeTree(listed));
    const isPresent = ({ mode, oid }: TreeEntry): boolean =>
      mode === TREE_MODE ? this.#completeTrees.has(oid) : this.#hasOfType('blob', oid);
    if (listed.every(isPresent)) this.#completeTrees.add(tree);
    return tree;
  }

  readTree(oid: Oid): readonly TreeEntry[] {
    let entries = this.#parsedTrees.get(oid);
    if (!entries) {
      entries = decodeTree(this.#readAs('tree', oid));
      if (this.#parsedEntries > MAX_PARSED_ENTRIES) this.#forgetParsedTrees();
      this.#parsedTrees.set(oid, entries);
      this.#parsedEntries += entries.length;
    }
    return entries;
  }

  writeCommit(commit: Commit): Oid {
    const data = encodeCommit(commit);
    return this.write('commit', this.sign ? withSignature(data, this.sign(data)) : data);
  }

  readCommit(oid: Oid): Commit {
    let commit = this.#parsedCommits.get(oid);
    if (!commit) {
      const data = this.#readAs('commit', oid);
      commit = decodeCommit(data);
      if (data.length <= MAX_PARSED_COMMIT_BYTES) this.#parsedCommits.set(oid, commit);
    }
    return commit;
  }

  /** Whether the store has this commit and every tree and file under it. The commit's parents may be missing. */
  hasWholeCommit(oid: Oid): boolean {
    return this.#hasOfType('commit', oid) && this.hasWholeTree(this.readCommit(oid).tree);
  }

  hasWholeTree(root: Oid): boolean {
    if (this.#completeTrees.has(root)) return true;
    const isComplete = (tree: Oid | undefined): boolean => tree !== undefined && this.#completeTrees.has(tree);
    const trees = new Map([[root, this.#lastCompleteRoot]]);
    for (const [tree, similar] of trees) {
      if (!this.#hasOfType('tree', tree)) return false;
      for (const { mode, oid, was } of this.#entriesNotIn(tree, isComplete(similar) ? similar : undefined)) {
        if (mode === TREE_MODE) {
          if (!isComplete(oid)) trees.set(oid, was);
        } else if (mode !== SUBMODULE_MODE && !this.#hasOfType('blob', oid)) return false;
      }
    }
    for (const tree of trees.keys()) this.#completeTrees.add(tree);
    this.#lastCompleteRoot = root;
    return true;
  }

  /**
   * The ids of these commits and of every object that their trees refer to, whether or not the store has it. Parents
   * and submodules are not followed. A tree that many commits share is read only once.
   */
  reachable(commits: Iterable<Oid>, except: ReadonlySet<Oid> = new Set()): Set<Oid> {
    const found = new Set<Oid>();
    // Blob ids stay out of `found` until the end, because `#walk` skips trees that are in `found`. A malformed entry
    // that lists a tree's id as a file would otherwise hide everything under that tree.
    const files = new Set<Oid>();
    let lastRoot: Oid | undefined;
    for (const commit of commits) {
      if (except.has(commit)) continue;
      found.add(commit);
      if (!this.#hasOfType('commit', commit)) continue;
      const root = this.readCommit(commit).tree;
      this.#walk(root, lastRoot, { found, files, except });
      lastRoot = root;
    }
    for (const file of files) found.add(file);
    return found;
  }

  /**
   * Adds the trees under `root` to `found`, and the blobs to `files`. Entries shared with `previousRoot` are skipped.
   */
  #walk(root: Oid, previousRoot: Oid | undefined, { found, files, except }: Walk): void {
    const trees = new Map([[root, previousRoot]]);
    for (const [tree, similar] of trees) {
      if (except.has(tree) || found.has(tree)) continue;
      const isWalked = similar !== undefined && found.has(similar) && this.#hasOfType('tree', similar);
      const entries = this.#hasOfType('tree', tree) ? this.#entriesNotIn(tree, isWalked ? similar : undefined) : [];
      found.add(tree);
      for (const { mode, oid, was } of entries) {
        if (mode === TREE_MODE) trees.set(oid, was);
        else if (mode !== SUBMODULE_MODE && !except.has(oid)) files.add(oid);
      }
    }
  }

  /** Protects these commits from `retain` until the returned function is called. */
  pin(commits: Iterable<Oid>): () => void {
    const pin = [...commits];
    this.#pins.add(pin);
    return () => void this.#pins.delete(pin);
  }

  /**
   * Garbage-collects everything except these commits and their files. Parents are not kept, and unknown commits are
   * ignored.
   */
  retain(commits: Iterable<Oid>): void {
    const kept = this.reachable([...commits, ...[...this.#pins].flat()]);
    for (const [oid, { data }] of this.#objects) {
      if (kept.has(oid)) continue;
      this.#bytes -= data.length + OVERHEAD_BYTES;
      this.#objects.delete(oid);
      this.#completeTrees.delete(oid);
      this.#parsedEntries -= this.#parsedTrees.get(oid)?.length ?? 0;
      this.#parsedTrees.delete(oid);
      this.#parsedCommits.delete(oid);
    }
    this.#retainedBytes = this.#bytes;
  }

  /**
   * The entries of `tree` that differ from those of `similar`, a tree that the caller has already processed. The
   * branches of a fleet share most of their entries, so this skips most of a walk.
   */
  #entriesNotIn(tree: Oid, similar: Oid | undefined): ChangedEntry[] {
    return treeChanges(this.read(tree).data, similar === undefined ? undefined : this.read(similar).data).changed;
  }

  #hasOfType(type: ObjectType, oid: Oid): boolean {
    return this.#objects.get(oid)?.type === type;
  }

  #readAs(expected: ObjectType, oid: Oid): Buffer {
    const { type, data } = this.read(oid);
    if (type !== expected)
      throw new GitError(
        'Corrupt',
        `Git object ${oid} is a ${type}, not a ${expected}. Check the repository with "git fsck", and that the ref being read points to a commit.`,
      );
    return data;
  }

  #forgetParsedTrees(): void {
    this.#parsedTrees.clear();
    this.#parsedEntries = 0;
  }
}
