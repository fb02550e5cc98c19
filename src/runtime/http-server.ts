import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { hostInUrl } from '../base/urls.js';
import type { Logger } from './logger.js';

export interface HttpReply {
  readonly status: number;
  readonly body: string;
  /** Default: plain text. */
  readonly contentType?: string;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  readonly path: string;
  /** A longer body is refused with 413. Default: 0. */
  readonly maxBodyBytes?: number;
  handle(request: { readonly headers: IncomingHttpHeaders; readonly body: Buffer }): HttpReply | Promise<HttpReply>;
}

export interface ListenAddress {
  readonly host: string;
  /** 0 picks a free port. */
  readonly port: number;
}

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

export type Closable = Pick<HttpServer, 'close'>;

/**
 * Together with each route's body limit, these bound how much memory unauthenticated clients can hold, and for how
 * long.
 */
const MAX_CONNECTIONS = 128;
const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 20_000, connectionsCheckingInterval: 2000 };

/** Parses `host:port`. An IPv6 host must be in brackets. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  const [, inBrackets, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text) ?? [];
  const host = inBrackets ?? plain;
  return host !== undefined && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

export async function startHttpServer(
  options: ListenAddress & { readonly routes: readonly Route[]; readonly logger: Logger },
): Promise<HttpServer> {
  const { host, port, routes, logger } = options;
  const server = createServer(TIMEOUTS, (request, response) => {
    void dispatch(routes, request)
      .catch((error: unknown): HttpReply => {
        if (request.complete) logger.error({ err: error }, 'Could not handle an HTTP request');
        return { status: 500, body: 'The request failed. See the log of this process.\n' };
      })
      .then(({ status, body, contentType = 'text/plain; charset=utf-8' }) => {
        response.writeHead(status, { 'content-type': contentType, 'x-content-type-options': 'nosniff' }).end(body);
      });
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen({ host, port }), 'listening').catch((cause: Error) => {
    throw new Error(`Cannot listen on ${host}:${port}: ${cause.message}`, { cause });
  });
  server.on('error', (error) => logger.error({ err: error }, 'The HTTP server could not accept a connection'));
  return {
    url: `http://${hostInUrl(host)}:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function dispatch(routes: readonly Route[], request: IncomingMessage): Promise<HttpReply> {
  const [path] = (request.url ?? '').split('?');
  const method = request.method === 'HEAD' ? 'GET' : request.method;
  const atPath = routes.filter((each) => each.path === path);
  const route = atPath.find((each) => each.method === method);
  if (atPath.length === 0)
    return {
      status: 404,
      body: `There is nothing at this path. Try ${routes.map((each) => each.path).join(' or ')}.\n`,
    };
  if (!route)
    return {
      status: 405,
      body: `This path does not accept that HTTP method. Use ${atPath.map((each) => each.method).join(' or ')}.\n`,
    };
  const { maxBodyBytes = 0 } = route;
  const body = await readBody(request, maxBodyBytes);
  if (!body) return { status: 413, body: `The request is too large. The body may have up to ${maxBodyBytes} bytes.\n` };
  return route.handle({ headers: request.headers, body });
}

/**
 * Resolves to undefined as soon as the body exceeds the limit. The rest is read and discarded, so that the client gets
 * the 413.
 */
function readBody(request: IncomingMessage, limit: number): Promise<Buffer | undefined> {
  if (Number(request.headers['content-length']) > limit) return Promise.resolve(undefined);
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) return void chunks.push(chunk);
      chunks.length = 0;
      resolve(undefined);
    });
    request.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
  });
}
