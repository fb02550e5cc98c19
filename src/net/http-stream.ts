// Every request to a git host, a forge or a Kubernetes API server starts here. Node's `fetch` cannot be given a CA, a
// client certificate or a proxy for each request.
import http, { type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { VERSION } from '../runtime/version.js';
import { NetworkError, stallMessage } from './errors.js';
import type { StallOptions } from './network.js';

export interface HttpStreamRequest extends StallOptions {
  /** Default: POST with a body, and GET without one. */
  readonly method?: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: Buffer | undefined;
  /**
   * Whether sending the request twice is harmless. If so, it is retried when a reused connection turns out to be
   * closed.
   */
  readonly idempotent: boolean;
  /** For a small request that is sent all day: leaves out `Connection` and `Accept-Encoding`, which it can do without. */
  readonly isTerse?: boolean;
}

/**
 * Sends one request, and resolves once the response's headers have arrived. `route` holds the address, the connection
 * pool and the TLS settings. A later stall, reset or abort is raised as an error on the response stream.
 */
export function openHttpStream(route: RequestOptions, request: HttpStreamRequest): Promise<IncomingMessage> {
  const { method, headers, body, idempotent, stallTimeoutMs, signal } = request;
  return new Promise((resolve, reject) => {
    const outgoing = (route.protocol === 'https:' ? https : http).request({
      ...route,
      method: method ?? (body ? 'POST' : 'GET'),
      headers: {
        'user-agent': `gitmada/${VERSION}`,
        ...(route.headers as OutgoingHttpHeaders),
        ...headers,
        // Node does not set Content-Length on a DELETE, and without that header the server would not read the body.
        ...(body && { 'content-length': body.length }),
      },
      timeout: stallTimeoutMs,
      signal,
    });
    if (request.isTerse) outgoing.removeHeader('connection');
    let response: IncomingMessage | undefined;
    let hasStalled = false;
    outgoing.on('response', (incoming) => resolve((response = incoming)));
    // Node counts bytes in either direction as activity, so a slow upload does not count as a stall.
    outgoing.on('timeout', () => {
      hasStalled = true;
      const error = new NetworkError('Unreachable', stallMessage(stallTimeoutMs));
      reject(error);
      (response ?? outgoing).destroy(error);
    });
    outgoing.on('error', (error: NodeJS.ErrnoException) => {
      // A body without a stated length ends when the connection does, so Node would take a reset for its proper end.
      if (response) return void (response.complete || response.destroy(error));
      // The server may close an idle connection just as the pool hands it to us.
      const wasClosedWhileIdle = outgoing.reusedSocket && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
      if (idempotent && wasClosedWhileIdle && !hasStalled) resolve(openHttpStream(route, request));
      else reject(error);
    });
    outgoing.end(body);
  });
}
