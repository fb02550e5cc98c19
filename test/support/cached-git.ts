// Live tests poll git several times a second, and starting git's processes is a large part of their CPU time. These
// wrappers repeat git's last list of refs for as long as no ref file has changed. Every fetch and push still runs git.
import { once } from 'node:events';
import { appendFileSync, readFileSync, readdirSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { WireRemote } from '../../src/git/protocol/wire-remote.js';
import { LocalTransport } from '../../src/git/transport/local.js';
import { startGitServer } from '../../src/sandbox/git-server.js';

const STALL_TIMEOUT_MS = 120_000;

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

/** Runs git's server programs on a bare repository, and caches their answers to the requests that only list refs. */
class CachedTransport extends LocalTransport {
  #answers = new Map();

  constructor(readonly repository) {
    super(repository, STALL_TIMEOUT_MS);
    // Otherwise every push starts one more process, to find that there is nothing to collect.
    appendFileSync(join(repository, 'config'), '[receive]\n\tautogc = false\n');
  }

  advertise(service, signal) {
    return this.#cached(service, signal, () => super.advertise(service, signal));
  }

  request(service, body, signal) {
    const askGit = () => super.request(service, body, signal);
    const listsRefs = service === 'git-upload-pack' && body.includes('command=ls-refs');
    return listsRefs ? this.#cached(body.toString(), signal, askGit) : askGit();
  }

  async #cached(key, signal, askGit) {
    const [refFiles, last] = [refFilesOf(this.repository), this.#answers.get(key)];
    if (refFiles && last?.refFiles === refFiles && !signal?.aborted) return last.answer;
    const answer = await askGit();
    // If a ref moved while git was running, the answer may belong to either state.
    if (refFilesOf(this.repository) === refFiles) this.#answers.set(key, { refFiles, answer });
    return answer;
  }
}

/** Like `openRemote`, for the path of a bare repository. */
export function openCachedRemote(path) {
  return new WireRemote(path, new CachedTransport(path));
}

/**
 * Like `startGitServer`, with a proxy in front. The proxy passes the common requests straight to a CachedTransport, which
 * saves the two processes of `git http-backend`. The sandbox's server answers all others, and is the one that checks
 * credentials. `pause` and `resume` act on the proxy.
 */
export async function startCachedGitServer(options) {
  const origin = await startGitServer(options);
  /** By the repository's folder name. */
  const transports = new Map();
  const acceptedCredentials = new Set();
  const underWay = new Set();

  const forward = async ({ method, url, headers }, body) => {
    const outgoing = request(`http://127.0.0.1:${origin.port}${url}`, { method, headers }).end(body);
    const [response] = await once(outgoing, 'response');
    if (response.statusCode === 200) acceptedCredentials.add(headers.authorization);
    return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
  };
  const answer = async (incoming) => {
    const { url, headers } = incoming;
    const body = await buffer(incoming);
    const [, folder, service] = /^\/([^/]+)\/(git-upload-pack|git-receive-pack)$/.exec(url) ?? [];
    const isCommon =
      transports.has(folder) &&
      acceptedCredentials.has(headers.authorization) &&
      !headers['content-encoding'] &&
      (service === 'git-receive-pack' || headers['git-protocol'] === 'version=2');
    if (!isCommon) return forward(incoming, body);
    // If git fails, the sandbox's server repeats the request, so that the client gets the error as a git host sends it.
    return transports
      .get(folder)
      .request(service, body)
      .then(
        (result) => ({ status: 200, headers: { 'content-type': `application/x-${service}-result` }, body: result }),
        () => forward(incoming, body),
      );
  };
  const proxy = createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    const done = answer(incoming).then(
      ({ status, headers, body }) => response.writeHead(status, headers).end(body),
      () => response.destroy(),
    );
    underWay.add(done);
    void done.then(() => underWay.delete(done));
  });
  const listen = (port) => once(proxy.listen(port, '127.0.0.1'), 'listening');
  const pause = async () => {
    const closed = new Promise((resolve) => proxy.close(resolve));
    proxy.closeAllConnections();
    await Promise.all([closed, ...underWay]);
  };
  await listen(0);
  const { port } = proxy.address();
  return {
    port,
    async createRepository(name) {
      const { url, path } = await origin.createRepository(name);
      transports.set(basename(path), new CachedTransport(path));
      return { url: url.replace(`:${origin.port}/`, `:${port}/`), path };
    },
    pause,
    resume: () => listen(port),
    stop: () => pause().then(() => origin.stop()),
  };
}
