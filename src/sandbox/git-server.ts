import { spawn } from 'node:child_process';
import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { init } from 'isomorphic-git';
import { gitEnvironment } from '../git/transport/local.js';

export interface GitServerOptions {
  /** The folder that holds the repositories. */
  readonly root: string;
  /** If set, every request must send this token as its HTTP Basic password. Any user name is accepted. */
  readonly token?: string;
  /** Default: a free port. */
  readonly port?: number;
}

export interface GitServer {
  readonly port: number;
  /**
   * Creates a bare repository with the default branch `main`, unless it exists. The returned URL has no credentials.
   */
  createRepository(name: string): Promise<{ url: string; path: string }>;
  /** Stops listening and drops every connection, like an outage. */
  pause(): Promise<void>;
  /** Listens again, on the same port. */
  resume(): Promise<void>;
  stop(): Promise<void>;
}

const HOST = '127.0.0.1';
const NAME = /^\w[\w.-]*$/;
/** Only the routes of git's smart HTTP protocol are served, so no request can read an arbitrary file. */
const ROUTE = /^\/\w[\w.-]*\/(info\/refs|git-upload-pack|git-receive-pack)$/;

/** Serves the repositories under a folder on loopback, through `git http-backend`. */
export async function startGitServer(options: GitServerOptions): Promise<GitServer> {
  const root = resolve(options.root);
  await fs.promises.mkdir(root, { recursive: true });
  const backends = new Set<Promise<void>>();
  const server = createServer((request, response) => {
    const [path = '', query = ''] = (request.url ?? '').split('?');
    if (options.token && !hasPassword(request, options.token)) {
      response.setHeader('www-authenticate', 'Basic realm="gitmada sandbox"');
      refuse(response, 401, "Give the sandbox's token as the password.");
    } else if (!ROUTE.test(path)) {
      refuse(response, 404, 'This server only serves git repositories.');
    } else {
      const backend = runBackend(request, response, { GIT_PROJECT_ROOT: root, PATH_INFO: path, QUERY_STRING: query });
      backends.add(backend);
      void backend.then(() => backends.delete(backend));
    }
  });
  // Longer than clients keep an idle connection, so that the server never closes one just as a client reuses it.
  server.keepAliveTimeout = 120_000;

  const listen = async (port: number): Promise<void> => {
    if (!server.listening) await once(server.listen(port, HOST), 'listening');
  };
  const close = async (): Promise<void> => {
    const closed = new Promise((done) => server.close(done));
    server.closeAllConnections();
    await Promise.all([closed, ...backends]);
  };
  await listen(options.port ?? 0);
  const { port } = server.address() as AddressInfo;

  return {
    port,
    async createRepository(name) {
      if (!NAME.test(name)) {
        throw new Error(`${JSON.stringify(name)} cannot name a repository. Use letters, digits, ".", "_" and "-".`);
      }
      const folder = name.endsWith('.git') ? name : `${name}.git`;
      const path = join(root, folder);
      await init({ fs, dir: path, bare: true, defaultBranch: 'main' });
      return { url: `http://${HOST}:${port}/${folder}`, path };
    },
    pause: close,
    resume: () => listen(port),
    stop: close,
  };
}

function hasPassword(request: IncomingMessage, token: string): boolean {
  const encoded = /^Basic (.*)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
  const credentials = Buffer.from(encoded, 'base64').toString();
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(credentials.slice(credentials.indexOf(':') + 1)), digest(token));
}

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { 'content-type': 'text/plain' }).end(`${message}\n`);
}

/** Runs `git http-backend` as a CGI program for one request. Resolves when git has exited, and never rejects. */
function runBackend(request: IncomingMessage, response: ServerResponse, route: NodeJS.ProcessEnv): Promise<void> {
  const { headers } = request;
  // `gc.autoDetach=false`, because a detached `git gc` would keep writing to the repository after the server has
  // stopped.
  const child = spawn('git', ['-c', 'http.receivepack=true', '-c', 'gc.autoDetach=false', 'http-backend'], {
    stdio: ['pipe', 'pipe', 'ignore'],
    // CONTENT_LENGTH is left out, so git reads to the end of its input. With it, git loops for ever on a truncated
    // body.
    env: {
      ...gitEnvironment(),
      ...route,
      GIT_HTTP_EXPORT_ALL: '1',
      GIT_PROTOCOL: headers['git-protocol']?.toString(),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: headers['content-type'],
      HTTP_CONTENT_ENCODING: headers['content-encoding'],
      REMOTE_ADDR: HOST,
    },
  });
  // If git rejects a request early, discard the rest of the body. The client reads git's error only after sending it
  // all.
  request.pipe(child.stdin).on('error', () => request.resume());
  relayCgiResponse(child.stdout, response);
  // Closing the pipes also ends git's child processes, and lets them remove their lock files. A signal would reach only
  // the parent.
  response.on('close', () => {
    child.stdin.destroy();
    child.stdout.destroy();
  });
  return new Promise((done) => {
    const finish = (problem: string): void => {
      if (!response.headersSent) refuse(response, 500, problem);
      done();
    };
    child.on('error', (error) => finish(`Could not run git: ${error.message}`));
    child.on('close', () => finish('git http-backend exited without a response.'));
  });
}

function relayCgiResponse(output: Readable, response: ServerResponse): void {
  let received = Buffer.alloc(0);
  const readHeaders = (chunk: Buffer): void => {
    received = Buffer.concat([received, chunk]);
    const end = received.indexOf('\r\n\r\n');
    if (end < 0) return;
    output.off('data', readHeaders);
    for (const [, name = '', value = ''] of received.toString('latin1', 0, end).matchAll(/^([\w-]+): (.*)$/gm)) {
      if (name === 'Status') response.statusCode = parseInt(value, 10);
      else response.setHeader(name, value);
    }
    response.write(received.subarray(end + 4));
    output.pipe(response);
  };
  output.on('data', readHeaders);
}
