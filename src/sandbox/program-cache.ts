import { mkdir, mkdtemp, readdir, realpath, rename, rm, stat, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, isAbsolute, join, resolve } from 'node:path';
import { digest } from '../base/json.js';
import { systemClock } from '../runtime/clock.js';
import { holdAddress } from './ports.js';

const ATTEMPT = 'install-';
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
 * Lets `fill` install into a new folder, and only then points `current` at it, in one step. So an install that was cut
 * off is never used, and two at once cannot mix. The folder is not moved, because conda writes its path into files.
 */
export async function publishInstall(root: string, fill: (dir: string) => Promise<void>): Promise<void> {
  const dir = await mkdtemp(join(root, ATTEMPT));
  try {
    await fill(dir);
    await symlink(basename(dir), join(dir, 'link'));
    await rename(join(dir, 'link'), join(root, 'current'));
  } catch (error) {
    await rm(dir, { recursive: true, force: true });
    throw error;
  }
}

/** Runs `install` when no other process is installing, which saves downloading everything twice. */
export async function withInstallLock<T>(root: string, onWait: () => void, install: () => Promise<T>): Promise<T> {
  await mkdir(root, { recursive: true });
  await removeAbandoned(root);
  // An abstract socket is a lock that cannot go stale, since it ends with its process. Only Linux has them.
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

/** By age, because the lock does not reach another container that shares the cache. */
async function removeAbandoned(root: string): Promise<void> {
  const current = basename((await currentInstall(root)) ?? '');
  for (const name of await readdir(root)) {
    if (!name.startsWith(ATTEMPT) || name === current) continue;
    const changedAt = (await stat(join(root, name)).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (systemClock.now() - changedAt > ABANDONED_AFTER_MS)
      await rm(join(root, name), { recursive: true, force: true });
  }
}
