// Live tests poll git several times a second, and each poll starts up to three git processes. These two wrappers repeat
// git's last list of refs for as long as no ref file has changed. Every other request still goes to git.
import { once } from 'node:events';
import { readFileSync, readdirSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { openRemote } from '../../src/git/open.js';
import { startGitServer } from '../../src/sandbox/git-server.js';

function contentOf(path, isFolder) {
  if (!isFolder) return readFileSync(path, 'latin1');
  const entries = readdirSync(path, { withFileTypes: true });
  return entries.map((entry) => `${entry.name} ${contentOf(join(path, entry.name), entry.isDirectory())}`).join();
}

/** The text of a bare repository's ref files. Undefined if a file vanishes while they are being read. */
function refFilesOf(repository) {
  try {
    const names = readdirSync(repository).filter((name) => ['HEAD', 'config', 'packed-refs', 'refs'].includes(name));
    return names.map((name) => contentOf(join(repository, name), name === 'refs')).join();
  } catch (error) {
    if (['ENOENT', 'EISDIR', 'ENOTDIR'].includes(error.code)) return undefined;
    throw error;
  }
}

async function cached(cache, repository, key, askGit) {
  const refFiles = refFilesOf(repository);
  if (refFiles && cache.get(key)?.refFiles === refFiles) return cache.get(key).answer;
  const answer = await askGit();
  // If a ref moved while git was running, the answer may belong to either state.
  if (refFilesOf(repository) === refFiles) cache.set(key, { refFiles, answer });
  return answer;
}

/** Like `openRemote`, for the path of a bare repository. */
export function openCachedRemote(path) {
  const [remote, cache] = [openRemote(path), new Map()];
  const listRefs = remote.listRefs.bind(remote);
  remote.listRefs = async (names, signal) => {
    signal?.throwIfAborted();
    return new Map(await cached(cache, path, names.join(' '), () => listRefs(names, signal)));
  };
  return remote;
}

/** Like `startGitServer`, with a caching proxy in front. `pause` and `resume` act on the proxy. */
export async function startCachedGitServer(options) {
  const [origin, cache] = [await startGitServer(options), new Map()];
  const forward = async ({ method, url, headers }, body) => {
    const outgoing = request(`http://127.0.0.1:${origin.port}${url}`, { method, headers }).end(body);
    const [response] = await once(outgoing, 'response');
    return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
  };
  const answer = async (incoming) => {
    const { url, headers } = incoming;
    const body = await buffer(incoming);
    if (!url.endsWith('/git-upload-pack') || !body.includes('command=ls-refs')) return forward(incoming, body);
    const key = [url, headers.authorization, body].join(' ');
    return cached(cache, join(options.root, url.split('/')[1]), key, () => forward(incoming, body));
  };
  const proxy = createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    answer(incoming).then(
      ({ status, headers, body }) => response.writeHead(status, headers).end(body),
      () => response.destroy(),
    );
  });
  const listen = (port) => once(proxy.listen(port, '127.0.0.1'), 'listening');
  const pause = async () => {
    const closed = new Promise((resolve) => proxy.close(resolve));
    proxy.closeAllConnections();
    await closed;
  };
  await listen(0);
  const { port } = proxy.address();
  return {
    port,
    async createRepository(name) {
      const { url, path } = await origin.createRepository(name);
      return { url: url.replace(`:${origin.port}/`, `:${port}/`), path };
    },
    pause,
    resume: () => listen(port),
    stop: () => pause().then(() => origin.stop()),
  };
}
