import { execFile } from 'node:child_process';
import { cp, lstat, mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gitEnvironment } from '../../../src/git/transport/local.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { startGitDaemon } from '../../support/git-daemon.js';
import { startGitea } from '../../support/gitea.js';
import { giteaWebhook, postReceiveHook } from '../webhook.js';

/** A git server with one empty repository. */
export interface GitBackend {
  readonly url: string;
  readonly token: string;
  /** The repository's folder. */
  readonly path: string;
  /** Has the host announce every push there. */
  addWebhook(url: string): Promise<unknown>;
  stop(): Promise<unknown>;
}

export const HOSTS: Record<string, (dir: string) => Promise<GitBackend>> = {
  async 'git http-backend'(dir) {
    const token = 'benchmark';
    const root = join(dir, 'git');
    const server = await startGitServer({ root, token });
    const repository = await server.createRepository('fleet');
    await server.stop();
    // In a process of its own, since starting git for each request would stall the agents' event loop.
    const { daemon, ready } = startGitDaemon({ root, port: server.port, token, logFile: join(dir, 'git.log') });
    await ready;
    const addWebhook = async (url: string) => {
      await mkdir(join(repository.path, 'hooks'), { recursive: true });
      await writeFile(join(repository.path, 'hooks/post-receive'), postReceiveHook(url), { mode: 0o755 });
    };
    return { ...repository, token, addWebhook, stop: () => daemon.stop() };
  },

  async Gitea() {
    const gitea = await startGitea();
    const { api, token } = await gitea.addUser('ops');
    await api('POST', '/user/repos', { name: 'fleet', private: true, default_branch: 'main' });
    const addWebhook = (url: string) => api('POST', '/repos/ops/fleet/hooks', giteaWebhook(url));
    const path = gitea.pathOf('ops', 'fleet');
    return { url: `${gitea.url}/ops/fleet.git`, token, path, addWebhook, stop: () => gitea.stop() };
  },
};

/** A push in progress keeps its objects in a temporary folder, which may vanish while it is being read. */
const isSettled = (path: string) => !path.includes('tmp_');

/** What a repository's objects take on disk, where each loose one fills a block. */
export async function looseBytes(repository: string): Promise<number> {
  let bytes = 0;
  for (const folder of (await readdir(join(repository, 'objects'))).filter(isSettled)) {
    const path = join(repository, 'objects', folder);
    for (const file of (await readdir(path)).filter(isSettled)) bytes += (await lstat(join(path, file))).blocks * 512;
  }
  return bytes;
}

/** The size of its packs after `git gc --prune=now`, which runs on a copy. */
async function packedBytes(repository: string, scratch: string): Promise<number> {
  // Copy the refs first, so that no copied ref points to an object that arrived after the objects were copied.
  const filter = (path: string) => isSettled(path) && !path.endsWith('.lock');
  for (const part of ['HEAD', 'refs', 'objects']) {
    await cp(join(repository, part), join(scratch, part), { recursive: true, filter });
    if (part === 'refs') await cp(join(repository, 'packed-refs'), join(scratch, 'packed-refs')).catch(() => undefined);
  }
  const git = (...args: string[]) =>
    promisify(execFile)('git', ['--git-dir', scratch, ...args], { env: gitEnvironment() });
  await git('gc', '--quiet', '--prune=now');
  await git('fsck', '--strict');
  const packs = join(scratch, 'objects/pack');
  const sizes = await Promise.all((await readdir(packs)).map(async (file) => (await lstat(join(packs, file))).size));
  await rm(scratch, { recursive: true });
  return sizes.reduce((sum, size) => sum + size, 0);
}

/** The repository's bytes before and after `git gc`. */
export const sizeOf = async ({ path }: GitBackend, dir: string) => ({
  loose: await looseBytes(path),
  packed: await packedBytes(path, join(dir, 'gc')),
});
