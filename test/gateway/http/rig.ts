// The real server on loopback, over a service in memory, and a client that can also misbehave.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { expect, onTestFinished, vi } from 'vitest';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { GatewayServer, type GatewayServerOptions } from '../../../src/gateway/http/server.js';
import { parseChallenge } from '../../../src/gateway/protocol/challenge.js';
import { ENDPOINTS, type Endpoint } from '../../../src/gateway/protocol/endpoints.js';
import type { Poll } from '../../../src/gateway/protocol/poll.js';
import { startSignIn } from '../../../src/gateway/protocol/sign-in.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { writePack } from '../../../src/git/pack/writer.js';
import { encodePush } from '../../../src/git/protocol/push-format.js';
import { encodeFetch } from '../../../src/git/protocol/v2.js';
import { statusRef } from '../../../src/state/refs.js';
import { commitFiles } from '../../git/fixtures.js';

const newKey = () => parseSigningKey(generateSigningKey('test').privateText);
export const KEYS = { a: newKey(), b: newKey(), other: newKey() };

export const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 20_000, interval: 5 });

export interface Reply {
  readonly status: number;
  readonly reason?: string;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Buffer;
}

export function pushBody(cluster: string, from: string | undefined, files: Record<string, string>): Buffer {
  const store = new ObjectStore();
  const to = commitFiles(store, files);
  const pack = writePack(store, store.reachable([to]));
  return Buffer.concat([encodePush([{ ref: statusRef(cluster), from, to }], false), pack]);
}

/** The clusters `a` and `b`, with a work commit each. */
export function memoryService() {
  const store = new ObjectStore();
  const listeners = new Set<() => void>();
  const tips: Record<string, { work?: string; status?: string }> = {
    a: { work: commitFiles(store, { a: 'for a' }) },
    b: { work: commitFiles(store, { b: 'for b' }) },
  };
  const service = {
    isReady: true,
    store,
    tips,
    keys: new Map([
      ['a', [KEYS.a.publicKey]],
      ['b', [KEYS.b.publicKey]],
    ]),
    listeners,
    heartbeats: [] as object[],
    changed: () => listeners.forEach((listener) => listener()),
    keysOf: (cluster: string) => service.keys.get(cluster),
    tipsOf: (cluster: string) => tips[cluster],
    commitsOf: (cluster: string) => Object.values(tips[cluster]),
    watch(_: string, listener: () => void) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    heartbeat: (cluster: string, heartbeat: object) => void service.heartbeats.push({ cluster, ...heartbeat }),
    async pushStatus(cluster, { to, objects }, signal: AbortSignal): Promise<{ ok: true }> {
      signal.throwIfAborted();
      for (const [oid, object] of objects) store.adopt(oid, object);
      tips[cluster].status = to;
      return { ok: true };
    },
  };
  return service;
}

/** Rates and sessions run on `clock`, which stands still. Sockets run on real time. */
export async function startGateway(options: Partial<GatewayServerOptions> = {}, ca?: () => string) {
  const service = memoryService();
  const clock = { time: 0, elapsed: () => clock.time };
  const log: any[] = [];
  const logger: any = { warn: (fields, text) => log.push({ ...fields, text }) };
  const closed: string[] = [];
  const observer = { onRequest: () => undefined, onClosed: (reason) => closed.push(reason) };
  const all = { host: '127.0.0.1', port: 0, instance: 'one', service, clock, logger, observer, ...options };
  const server = await GatewayServer.start(all);
  onTestFinished(() => server.close());
  const port = Number(new URL(server.url).port);

  /** On a connection of its own, which the client closes. */
  const send = (path: string, headers: http.OutgoingHttpHeaders = {}, body?: Buffer, method = 'POST') =>
    new Promise<Reply>((resolve, reject) => {
      const request = (ca ? https : http).request(`${server.url}/${path}`, {
        method,
        headers,
        agent: false,
        ca: ca?.(),
      });
      request.on('error', reject).end(body);
      request.on('response', (response) => {
        const { statusCode: status, headers } = response;
        const reason = headers['gitmada-reason'] as string;
        response.toArray().then((parts) => resolve({ status, reason, headers, body: Buffer.concat(parts) }), reject);
      });
    });
  const challenge = async () => parseChallenge((await send(ENDPOINTS.signIn)).headers['www-authenticate']);
  const trySignIn = async (cluster: string, key = KEYS[cluster]) => {
    const pending = startSignIn(await challenge(), cluster, key, 'https://gateway.example.com');
    return { pending, reply: await send(ENDPOINTS.signIn, { authorization: pending.authorization }) };
  };

  async function signIn(cluster: string, key = KEYS[cluster]) {
    const { pending, reply } = await trySignIn(cluster, key);
    expect(reply.status).toBe(200);
    const session = pending.finish(reply.body);
    const pollHeader = (poll: Partial<Poll> = {}) =>
      session.authorizePoll({ known: service.tips[cluster], isHeartbeat: false, holdMs: 0, ...poll });
    const git = (endpoint: Endpoint, body: Buffer, headers = {}) =>
      send(endpoint, { authorization: session.authorize('POST', endpoint, body), ...headers }, body);
    return {
      session,
      pollHeader,
      git,
      poll: (poll?: Partial<Poll>) => send(ENDPOINTS.poll, { authorization: pollHeader(poll) }),
      /** Resolves once the server holds the poll. */
      async hold() {
        const before = service.heartbeats.length;
        const reply = this.poll({ isHeartbeat: true, holdMs: 50_000 }) as Promise<Reply>;
        await until(() => service.heartbeats.length > before);
        return { reply };
      },
      fetch: (commit = service.tips[cluster].work) => git(ENDPOINTS.fetch, encodeFetch([commit], [])),
      push: (text = 'report') => git(ENDPOINTS.push, pushBody(cluster, service.tips[cluster].status, { report: text })),
      /** The start of a git request, for `connect`. */
      head: (endpoint: Endpoint, body: Buffer) =>
        head(endpoint, session.authorize('POST', endpoint, body), body.length),
    };
  }

  async function connect(text: string | Buffer = '') {
    const socket = net.connect(port, '127.0.0.1');
    const raw = { socket, received: '', isClosed: false };
    socket.on('error', () => undefined).on('close', () => (raw.isClosed = true));
    socket.on('data', (data) => (raw.received += data.toString('latin1')));
    onTestFinished(() => void socket.destroy());
    await once(socket, 'connect');
    socket.write(text);
    return raw;
  }

  /** Checks that the cluster `b` can do all that an agent does. */
  async function expectUnharmed() {
    const b = await signIn('b');
    expect((await b.poll()).status).toBe(204);
    expect((await b.fetch()).body.toString()).toContain('PACK');
    expect((await b.push(`${Math.random()}`)).body.toString()).toContain(`ok ${statusRef('b')}`);
  }

  return { server, port, service, clock, log, closed, send, challenge, trySignIn, signIn, connect, expectUnharmed };
}

export function head(path: string, authorization = 'none', length = 0): string {
  return `POST /${path} HTTP/1.1\r\nhost: gateway\r\nauthorization: ${authorization}\r\ncontent-length: ${length}\r\n\r\n`;
}
