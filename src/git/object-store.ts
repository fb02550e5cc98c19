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

/** A parsed tree is several times the size of its bytes, so only this many entries are kept parsed. */
const PARSED_ENTRIES = 100_000;

/** A hub asks for its thousands of tips at every step. Keeping small ones parsed saves 2% of a simulated fleet's time. */
const PARSED_COMMIT_BYTES = 2048;

/** What it costs to hold an object, beside its data. */
const OVERHEAD_BYTES = 300;

/** An allocation of its own: a slice would keep a whole pack, or a slab of Node's pool, alive. */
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

/** Who a process's commits are from, where that is not the default. */
export type Committer = Partial<Commit['author']>;

/** Git objects in memory. The buffers it returns are its own: do not change them. */
export class ObjectStore {
  readonly #objects = new Map<Oid, GitObject>();
  readonly #wholeTrees = new Set<Oid>();
  readonly #parsedTrees = new Map<Oid, readonly TreeEntry[]>();
  readonly #parsedCommits = new Map<Oid, Commit>();
  readonly #pins = new Set<readonly Oid[]>();
  #parsedEntries = 0;
  #lastWholeRoot: Oid | undefined;
  #bytes = 0;
  #retainedBytes = 0;

  /** `sign` gives the signature for each commit that `writeCommit` makes. */
  constructor(
    private readonly sign?: (commit: Buffer) => string,
    readonly committer: Committer = {},
  ) {}

  get size(): number {
    return this.#objects.size;
  }

  /** Whether it has grown by half since the last `retain`. That walks every tree, so a large store waits for this. */
  get needsPruning(): boolean {
    return this.#bytes > 1.5 * this.#retainedBytes;
  }

  has(oid: Oid): boolean {
    return this.#objects.has(oid);
  }

  read(oid: Oid): GitObject {
    const object = this.#objects.get(oid);
    if (!object) throw new GitError('MissingObject', `Git object ${oid} is missing.`);
    return object;
  }

  write(type: ObjectType, data: Uint8Array | string): Oid {
    const oid = hashObject(type, data);
    if (!this.#objects.has(oid)) this.#put(oid, { type, data: copyOf(data) });
    return oid;
  }

  /** Takes over an object whose id has just been worked out from its data. */
  adopt(oid: Oid, { type, data }: GitObject): void {
    if (!this.#objects.has(oid))
      this.#put(oid, { type, data: data.length === data.buffer.byteLength ? data : copyOf(data) });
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

  /** The entries may come in any order. */
  writeTree(entries: Iterable<TreeEntry>): Oid {
    const listed = [...entries];
    const tree = this.write('tree', encodeTree(listed));
    const isHeld = ({ mode, oid }: TreeEntry): boolean =>
      mode === TREE_MODE ? this.#wholeTrees.has(oid) : this.#holds('blob', oid);
    if (listed.every(isHeld)) this.#wholeTrees.add(tree);
    return tree;
  }

  readTree(oid: Oid): readonly TreeEntry[] {
    let entries = this.#parsedTrees.get(oid);
    if (!entries) {
      entries = decodeTree(this.#readAs('tree', oid));
      if (this.#parsedEntries > PARSED_ENTRIES) this.#forgetParsedTrees();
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
      if (data.length <= PARSED_COMMIT_BYTES) this.#parsedCommits.set(oid, commit);
    }
    return commit;
  }

  /** Whether this is a commit that is here with every file of its tree. Its parents need not be. */
  hasWholeCommit(oid: Oid): boolean {
    return this.#holds('commit', oid) && this.hasWholeTree(this.readCommit(oid).tree);
  }

  hasWholeTree(root: Oid): boolean {
    if (this.#wholeTrees.has(root)) return true;
    const isWhole = (tree: Oid | undefined): boolean => tree !== undefined && this.#wholeTrees.has(tree);
    const trees = new Map([[root, this.#lastWholeRoot]]);
    for (const [tree, like] of trees) {
      if (!this.#holds('tree', tree)) return false;
      for (const { mode, oid, was } of this.#entriesBeyond(tree, isWhole(like) ? like : undefined)) {
        if (mode === TREE_MODE) {
          if (!isWhole(oid)) trees.set(oid, was);
        } else if (mode !== SUBMODULE_MODE && !this.#holds('blob', oid)) return false;
      }
    }
    for (const tree of trees.keys()) this.#wholeTrees.add(tree);
    this.#lastWholeRoot = root;
    return true;
  }

  /**
   * These commits and all that their trees name, held or not. Parents and submodules are not followed, and a tree that
   * many commits share is read once.
   */
  reachable(commits: Iterable<Oid>, except: ReadonlySet<Oid> = new Set()): Set<Oid> {
    const found = new Set<Oid>();
    // Apart, or a tree that some entry calls a file would pass for walked.
    const files = new Set<Oid>();
    let lastRoot: Oid | undefined;
    for (const commit of commits) {
      if (except.has(commit)) continue;
      found.add(commit);
      if (!this.#holds('commit', commit)) continue;
      const root = this.readCommit(commit).tree;
      this.#walk(root, lastRoot, { found, files, except });
      lastRoot = root;
    }
    for (const file of files) found.add(file);
    return found;
  }

  /** Adds the trees under `root` to `found`, and the blobs to `files`. Entries shared with `previousRoot` are skipped. */
  #walk(root: Oid, previousRoot: Oid | undefined, { found, files, except }: Walk): void {
    const trees = new Map([[root, previousRoot]]);
    for (const [tree, like] of trees) {
      if (except.has(tree) || found.has(tree)) continue;
      const isWalked = like !== undefined && found.has(like) && this.#holds('tree', like);
      const entries = this.#holds('tree', tree) ? this.#entriesBeyond(tree, isWalked ? like : undefined) : [];
      found.add(tree);
      for (const { mode, oid, was } of entries) {
        if (mode === TREE_MODE) trees.set(oid, was);
        else if (mode !== SUBMODULE_MODE && !except.has(oid)) files.add(oid);
      }
    }
  }

  /** Keeps these commits through every `retain`, until the function that it gives is called. */
  pin(commits: Iterable<Oid>): () => void {
    const pin = [...commits];
    this.#pins.add(pin);
    return () => void this.#pins.delete(pin);
  }

  /** Drops all but these commits and their trees. Parents are not followed, and unknown commits are ignored. */
  retain(commits: Iterable<Oid>): void {
    const kept = this.reachable([...commits, ...[...this.#pins].flat()]);
    for (const [oid, { data }] of this.#objects) {
      if (kept.has(oid)) continue;
      this.#bytes -= data.length + OVERHEAD_BYTES;
      this.#objects.delete(oid);
      this.#wholeTrees.delete(oid);
      this.#parsedEntries -= this.#parsedTrees.get(oid)?.length ?? 0;
      this.#parsedTrees.delete(oid);
      this.#parsedCommits.delete(oid);
    }
    this.#retainedBytes = this.#bytes;
  }

  /** A tree's entries, less those of a like one that has been seen to. The commits of a fleet have most in common. */
  #entriesBeyond(tree: Oid, like: Oid | undefined): ChangedEntry[] {
    return treeChanges(this.read(tree).data, like === undefined ? undefined : this.read(like).data).changed;
  }

  #holds(type: ObjectType, oid: Oid): boolean {
    return this.#objects.get(oid)?.type === type;
  }

  #readAs(expected: ObjectType, oid: Oid): Buffer {
    const { type, data } = this.read(oid);
    if (type !== expected) throw new GitError('Corrupt', `Git object ${oid} is a ${type}, not a ${expected}.`);
    return data;
  }

  #forgetParsedTrees(): void {
    this.#parsedTrees.clear();
    this.#parsedEntries = 0;
  }
}
