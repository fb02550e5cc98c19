import { mkdir, mkdtemp, readdir, realpath, rename, rm, stat, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, isAbsolute, join, resolve } from 'node:path';
import { digest } from '../base/json.js';
import { systemClock } from '../runtime/clock.js';
import { holdAddress } from './ports.js';

const INSTALL_PREFIX = 'install-';
const ABANDONED_AFTER_MS = 86_400_000;

export function cacheDir(env: NodeJS.ProcessEnv): string {
  if (env.GITMADA_CACHE_DIR) return resolve(env.GITMADA_CACHE_DIR);
  const xdg = env.XDG_CACHE_HOME;
  return join(xdg && isAbsolute(xdg) ? xdg : join(env.HOME ?? homedir(), '.cache'), 'gitmada');
}

/** The folder of the last finished install, if there is one. */
export function currentInstall(root: string): Promise<string | undefined> {
  return realpath(join(root, 'current')).catch(() => undefined);
}

/**
 * Calls `fill` to install into a new folder, then atomically points the symlink `current` at that folder. An
 * interrupted install is therefore never used, and concurrent installs cannot mix their files. The folder itself is not
 * renamed, because conda writes the install path into the files.
 */
export async function publishInstall(root: string, fill: (dir: string) => Promise<void>): Promise<void> {
  const dir = await mkdtemp(join(root, INSTALL_PREFIX));
  try {
    await fill(dir);
    await symlink(basename(dir), join(dir, 'link'));
    await rename(join(dir, 'link'), join(root, 'current'));
  } catch (error) {
    await rm(dir, { recursive: true, force: true });
    throw error;
  }
}

/** Runs `install` once no other process is installing into `root`, so that nothing is downloaded twice. */
export async function withInstallLock<T>(root: string, onWait: () => void, install: () => Promise<T>): Promise<T> {
  await mkdir(root, { recursive: true });
  await removeAbandoned(root);
  // The lock is an abstract Unix socket, which the kernel releases when its process ends. Only Linux has such sockets.
  if (process.platform !== 'linux') return install();
  const address = { path: `\0gitmada-install-${digest(await realpath(root)).slice(0, 32)}` };
  let lock = await holdAddress(address);
  if (!lock) onWait();
  while (!lock) lock = await systemClock.sleep(200).then(() => holdAddress(address));
  try {
    return await install();
  } finally {
    lock.close();
  }
}

/**
 * Removes unused install folders that are over a day old. A newer one may belong to an install in another container
 * that shares the cache, which the lock does not cover.
 */
async function removeAbandoned(root: string): Promise<void> {
  const current = basename((await currentInstall(root)) ?? '');
  for (const name of await readdir(root)) {
    if (!name.startsWith(INSTALL_PREFIX) || name === current) continue;
    const changedAt = (await stat(join(root, name)).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (systemClock.now() - changedAt > ABANDONED_AFTER_MS)
      await rm(join(root, name), { recursive: true, force: true });
  }
}
