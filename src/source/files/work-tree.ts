import fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';

/** The top of the git work tree that holds a folder, which need not exist yet. */
export function cloneRoot(dir: string): string | undefined {
  for (let root = resolve(dir); ; root = dirname(root)) {
    if (fs.existsSync(join(root, '.git'))) return root;
    if (dirname(root) === root) return undefined;
  }
}

export const readTrimmedFile = (file: string): string | undefined =>
  fs.existsSync(file) && fs.statSync(file).isFile() ? fs.readFileSync(file, 'utf8').trim() : undefined;

/**
 * The git folders of a work tree. Usually both are `.git`. A linked work tree has its `own` folder for HEAD and the
 * index, and the main clone's folder is `shared`.
 */
export function gitFoldersOf(root: string): { own: string; shared: string } {
  const own = resolve(root, readTrimmedFile(join(root, '.git'))?.replace(/^gitdir: */, '') ?? '.git');
  return { own, shared: resolve(own, readTrimmedFile(join(own, 'commondir')) ?? '.') };
}

/** The URL of the remote `origin`, as written in the git config of the clone that holds `dir`. */
export async function originUrlOf(dir: string): Promise<string | undefined> {
  const root = cloneRoot(dir);
  if (root === undefined) return undefined;
  const { getConfig } = await import('isomorphic-git');
  const gitdir = gitFoldersOf(root).shared;
  const origin: unknown = await getConfig({ fs, gitdir, path: 'remote.origin.url' }).catch(() => undefined);
  return typeof origin === 'string' ? origin : undefined;
}
