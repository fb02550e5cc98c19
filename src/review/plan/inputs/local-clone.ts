import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { deflateSync, inflateSync } from 'node:zlib';
import git, { type PromiseFsClient } from 'isomorphic-git';
import type { ObjectStore } from '../../../git/object-store.js';
import { type ObjectType, type Oid, SUBMODULE_MODE, TREE_MODE, isOid } from '../../../git/objects/codec.js';
import { cloneRoot, gitFoldersOf, readTrimmedFile } from '../../../source/files/work-tree.js';

/** The user's clone, for reading only. Its objects and those of a store in memory appear as one repository. */
export class LocalClone {
  /** The arguments by which isomorphic-git reaches it. */
  readonly access: { readonly fs: PromiseFsClient; readonly gitdir: string; readonly cache: object };
  /** A linked work tree has its own HEAD here, and shares the rest. */
  readonly #own: string;

  private constructor(
    root: string,
    private readonly store: ObjectStore,
  ) {
    const { own, shared: gitdir } = gitFoldersOf(root);
    this.#own = own;
    this.access = { fs: readOnly(gitdir, store), gitdir, cache: {} };
  }

  /** Undefined if the folder is in no clone. */
  static around(dir: string, store: ObjectStore): LocalClone | undefined {
    const root = cloneRoot(dir);
    return root === undefined ? undefined : new LocalClone(root, store);
  }

  get shallow(): boolean {
    return Boolean(readTrimmedFile(join(this.access.gitdir, 'shallow')));
  }

  /** A ref's name, `HEAD`, `FETCH_HEAD`, or an id, which may be short. */
  async resolve(name: string): Promise<Oid | undefined> {
    const own = /^(FETCH_)?HEAD$/.test(name) ? readTrimmedFile(join(this.#own, name)) : undefined;
    const ref = own?.replace(/^ref: */, '').split(/\s/, 1)[0] ?? name;
    if (isOid(ref)) return ref;
    const found = await git.resolveRef({ ...this.access, ref }).catch(() => undefined);
    if (found !== undefined || !/^[0-9a-f]{4,39}$/.test(ref)) return found;
    return git.expandOid({ ...this.access, oid: ref }).catch(() => undefined);
  }

  /** As `resolve`, but through an annotated tag to its commit. */
  async commitOf(name: string): Promise<Oid | undefined> {
    const oid = await this.resolve(name);
    return oid === undefined ? undefined : (await git.readCommit({ ...this.access, oid })).oid;
  }

  /** Whether the clone itself holds the commit, and so its history. */
  async has(oid: Oid): Promise<boolean> {
    return git.readCommit({ ...this.access, fs, oid }).then(
      () => true,
      () => false,
    );
  }

  /** Copies into the store whatever it lacks of a commit and its files. */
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

/** A file system on which new objects go to the store, nothing else can be written, and there is no index. */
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
