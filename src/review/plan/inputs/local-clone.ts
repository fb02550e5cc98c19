import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { deflateSync, inflateSync } from 'node:zlib';
import git, { type PromiseFsClient } from 'isomorphic-git';
import type { ObjectStore } from '../../../git/object-store.js';
import { type ObjectType, type Oid, SUBMODULE_MODE, TREE_MODE, isOid } from '../../../git/objects/codec.js';
import { cloneRoot, gitFoldersOf, readTrimmedFile } from '../../../source/files/work-tree.js';

/**
 * Read-only access to the user's local git clone. isomorphic-git sees the clone's objects and those of an in-memory
 * store as one repository, so a merge can be made without writing to the clone.
 */
export class LocalClone {
  /** The arguments to pass to isomorphic-git functions. */
  readonly access: { readonly fs: PromiseFsClient; readonly gitdir: string; readonly cache: object };
  /**
   * The git folder that holds HEAD. For a linked work tree (`git worktree`), it differs from the shared folder that
   * holds objects and refs.
   */
  readonly #own: string;

  private constructor(
    root: string,
    private readonly store: ObjectStore,
  ) {
    const { own, shared: gitdir } = gitFoldersOf(root);
    this.#own = own;
    this.access = { fs: readOnly(gitdir, store), gitdir, cache: {} };
  }

  /** The clone that contains `dir`, or undefined if there is none. */
  static around(dir: string, store: ObjectStore): LocalClone | undefined {
    const root = cloneRoot(dir);
    return root === undefined ? undefined : new LocalClone(root, store);
  }

  get shallow(): boolean {
    return Boolean(readTrimmedFile(join(this.access.gitdir, 'shallow')));
  }

  /** Resolves a ref name, `HEAD`, `FETCH_HEAD`, or a full or abbreviated object id. */
  async resolve(name: string): Promise<Oid | undefined> {
    const own = /^(FETCH_)?HEAD$/.test(name) ? readTrimmedFile(join(this.#own, name)) : undefined;
    const ref = own?.replace(/^ref: */, '').split(/\s/, 1)[0] ?? name;
    if (isOid(ref)) return ref;
    const found = await git.resolveRef({ ...this.access, ref }).catch(() => undefined);
    if (found !== undefined || !/^[0-9a-f]{4,39}$/.test(ref)) return found;
    return git.expandOid({ ...this.access, oid: ref }).catch(() => undefined);
  }

  /** Like `resolve`, but follows an annotated tag to its commit. */
  async commitOf(name: string): Promise<Oid | undefined> {
    const oid = await this.resolve(name);
    return oid === undefined ? undefined : (await git.readCommit({ ...this.access, oid })).oid;
  }

  /** Whether the commit is in the clone on disk, not just in memory. If so, its ancestors are there too. */
  async has(oid: Oid): Promise<boolean> {
    return git.readCommit({ ...this.access, fs, oid }).then(
      () => true,
      () => false,
    );
  }

  /** Copies a commit with its trees and files from the clone into the in-memory store. */
  async load(commit: Oid): Promise<void> {
    await this.#copy(commit);
    const trees = new Set([this.store.readCommit(commit).tree]);
    for (const each of trees) {
      await this.#copy(each);
      for (const { mode, oid } of this.store.readTree(each)) {
        if (mode === TREE_MODE) trees.add(oid);
        else if (mode !== SUBMODULE_MODE) await this.#copy(oid);
      }
    }
  }

  async #copy(oid: Oid): Promise<void> {
    if (this.store.has(oid)) return;
    const { type, object } = await git.readObject({ ...this.access, oid, format: 'content' });
    this.store.write(type as ObjectType, object as Uint8Array);
  }
}

/**
 * A file system for isomorphic-git that leaves the clone untouched. New objects go to the in-memory store, all other
 * writes fail, and the index appears not to exist.
 */
function readOnly(gitdir: string, store: ObjectStore): PromiseFsClient {
  const objectAt = (path: string): Oid | undefined =>
    /objects[\\/]([0-9a-f]{2})[\\/]([0-9a-f]{38})$/.exec(path)?.slice(1).join('');
  const visible = (path: string): string => {
    if (resolve(path) === join(gitdir, 'index')) throw Object.assign(new Error('No index'), { code: 'ENOENT' });
    return path;
  };
  const refuse = (path: string): Promise<never> => Promise.reject(new Error(`A plan does not write to ${path}.`));
  const { readFile, readdir, readlink, stat, lstat } = fs.promises;
  return {
    promises: {
      readFile: async (path = '', options?: BufferEncoding) => {
        const oid = objectAt(path);
        if (oid === undefined || !store.has(oid)) return readFile(visible(path), options);
        const { type, data } = store.read(oid);
        return deflateSync(Buffer.concat([Buffer.from(`${type} ${data.length}\0`), data]), { level: 0 });
      },
      writeFile: async (path: string, deflated: Uint8Array) => {
        if (objectAt(path) === undefined) return refuse(path);
        const wrapped = inflateSync(deflated);
        const type = wrapped.toString('latin1', 0, wrapped.indexOf(' ')) as ObjectType;
        store.write(type, wrapped.subarray(wrapped.indexOf(0) + 1));
      },
      stat: async (path: string) => stat(visible(path)),
      lstat: async (path: string) => lstat(visible(path)),
      readdir,
      readlink,
      mkdir: refuse,
      rmdir: refuse,
      unlink: refuse,
      symlink: refuse,
    },
  };
}
