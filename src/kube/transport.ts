import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from '../api/diagnostics.js';
import { type Json, tryParseJson } from '../base/json.js';
import { openHttpStream } from '../net/http-stream.js';
import { retryAfterMs } from '../net/retry-after.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import type { KubeCredentials } from './credentials.js';
import { KubeError, statusError } from './errors.js';
import { decodeBody, encodeBody } from './wire.js';

export interface KubeRequest {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  /** How long the connection may stay silent. */
  readonly stallTimeoutMs: number;
  readonly signal?: AbortSignal;
}

const THROTTLED_ATTEMPTS = 6;
const LONGEST_THROTTLE_MS = 15_000;
/** Below the idle limit of common load balancers, which drop a connection without a word. */
const IDLE_CONNECTION_MS = 30_000;

/** JSON over kept-alive connections to one API server. */
export class KubeTransport {
  readonly #pool: http.Agent;

  constructor(
    private readonly credentials: KubeCredentials,
    private readonly clock: Clock,
  ) {
    const { Agent } = credentials.server.protocol === 'http:' ? http : https;
    this.#pool = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  }

  async json(request: KubeRequest): Promise<Json> {
    try {
      return decodeBody(await readText(await this.#open(request)));
    } catch (error) {
      throw this.#explain(error, request);
    }
  }

  /** One value for each line of the answer. */
  async *lines(request: KubeRequest): AsyncGenerator<Json> {
    try {
      let rest = '';
      for await (const chunk of await this.#open(request)) {
        const lines = (chunk as string).split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) if (line.trim()) yield decodeBody(line);
      }
      if (rest.trim()) yield decodeBody(rest);
    } catch (error) {
      throw this.#explain(error, request);
    }
  }

  close(): void {
    this.#pool.destroy();
  }

  #explain(cause: unknown, { signal }: KubeRequest): unknown {
    if (signal?.aborted) return signal.reason;
    if (cause instanceof KubeError) return cause;
    // A syntax error quotes the text, which may be a Secret.
    const problem = cause instanceof SyntaxError ? 'the answer is not JSON' : messageOf(cause);
    return new KubeError(0, 'Unreachable', `Cannot reach ${this.credentials.server.origin}: ${problem}`);
  }

  async #open(request: KubeRequest): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      request.signal?.throwIfAborted();
      const options = await this.credentials.current();
      const response = await this.#send(request, options);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;

      const error = statusError(tryParseJson(await readText(response)), status);
      if (status === 401 && attempt === 1) {
        this.credentials.refused(options);
      } else if (status === 429 && attempt < THROTTLED_ATTEMPTS) {
        const asked = retryAfterMs(response.headers, this.clock.now()) ?? 0;
        const own = jitter(backoff(attempt, 100, LONGEST_THROTTLE_MS), this.clock);
        await this.clock.sleep(Math.min(asked + own, LONGEST_THROTTLE_MS), request.signal);
      } else throw error;
    }
  }

  async #send(request: KubeRequest, options: RequestOptions): Promise<IncomingMessage> {
    const { server } = this.credentials;
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) query.set(name, value);
    const body = request.body === undefined ? undefined : Buffer.from(encodeBody(request.body));

    const route: RequestOptions = {
      ...urlToHttpOptions(server),
      ...options,
      agent: options.agent ?? this.#pool,
      path: `${server.pathname.replace(/\/$/, '')}${request.path}${query.size > 0 ? `?${query.toString()}` : ''}`,
    };
    const response = await openHttpStream(route, {
      method: request.method,
      headers: {
        accept: request.accept ?? 'application/json',
        ...(body && { 'content-type': request.contentType ?? 'application/json' }),
      },
      body,
      // A repeated create fails with AlreadyExists, and a delete names the UID, so no request does harm if sent twice.
      idempotent: true,
      stallTimeoutMs: request.stallTimeoutMs,
      signal: request.signal,
    });
    return response.setEncoding('utf8');
  }
}

async function readText(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of response) text += chunk as string;
  return text;
}
