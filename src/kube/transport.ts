import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from '../api/diagnostics.js';
import { type Json, tryParseJson } from '../base/json.js';
import { openHttpStream } from '../net/http-stream.js';
import { isThrottled, retryAfterMs } from '../net/retry-after.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import { makeRoomFor } from '../runtime/collect-garbage.js';
import type { KubeCredentials } from './credentials.js';
import { KubeError, statusError } from './errors.js';
import type { SizedJson } from './pages.js';
import { decodeBody, encodeBody } from './wire.js';

export interface KubeRequest {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  /** The request fails if no bytes move for this long. */
  readonly stallTimeoutMs: number;
  /** The longest wait before a retry, whatever `Retry-After` says. Default: `LONGEST_THROTTLE_MS`. */
  readonly longestThrottleMs?: number;
  /** Runs before each retry, and cancels the request by throwing. */
  readonly beforeRetry?: () => void;
  readonly signal?: AbortSignal;
}

const THROTTLED_ATTEMPTS = 6;
const LONGEST_THROTTLE_MS = 15_000;
/** The client still counts as throttled for this long after a retry is sent. */
const RETRY_ANSWER_MS = 1000;
/** Shorter than the idle timeout of common load balancers, which drop connections without closing them. */
const IDLE_CONNECTION_MS = 30_000;

/** Carries what `beforeRetry` threw to the caller, which must not mistake it for a network error. */
class RetryCancelled extends Error {}

/**
 * Sends JSON requests to one API server, over keep-alive connections. Retries when the server asks for that, as with a
 * 429, and once after a 401.
 */
export class KubeTransport {
  readonly #pool: http.Agent;
  #throttledUntil = -Infinity;

  constructor(
    private readonly credentials: KubeCredentials,
    private readonly clock: Clock,
  ) {
    const { Agent } = credentials.server.protocol === 'http:' ? http : https;
    this.#pool = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  }

  get isThrottled(): boolean {
    return this.clock.elapsed() < this.#throttledUntil;
  }

  async json(request: KubeRequest): Promise<Json> {
    return (await this.sizedJson(request, Infinity)).body;
  }

  /** Fails with the reason `TooLarge` as soon as the response exceeds `maxBytes`. */
  async sizedJson(request: KubeRequest, maxBytes: number): Promise<SizedJson> {
    try {
      const text = await readText(await this.#open(request), maxBytes);
      return { body: decode(text), size: text.length };
    } catch (error) {
      throw this.#toKubeError(error, request);
    }
  }

  /** Yields one JSON value for each line of the response, as a watch sends them. */
  async *lines(request: KubeRequest): AsyncGenerator<Json> {
    try {
      let rest = '';
      for await (const chunk of await this.#open(request)) {
        const lines = (chunk as string).split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) if (line.trim()) yield decode(line);
      }
      if (rest.trim()) yield decode(rest);
    } catch (error) {
      throw this.#toKubeError(error, request);
    }
  }

  close(): void {
    this.#pool.destroy();
  }

  #toKubeError(cause: unknown, { signal }: KubeRequest): unknown {
    if (signal?.aborted) return signal.reason;
    if (cause instanceof KubeError) return cause;
    if (cause instanceof RetryCancelled) return cause.cause;
    // JSON.parse quotes its input in the error, and the response may contain a Secret.
    const problem =
      cause instanceof SyntaxError
        ? 'the response is not JSON. Check the server URL in the kubeconfig, and any proxy in between.'
        : messageOf(cause);
    return new KubeError(0, 'Unreachable', `Cannot reach ${this.credentials.server.origin}: ${problem}`);
  }

  async #open(request: KubeRequest): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      request.signal?.throwIfAborted();
      const options = await this.credentials.current();
      if (attempt > 1) checkRetry(request);
      const response = await this.#send(request, options);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;

      const error = statusError(tryParseJson(await readText(response)), status);
      if (status === 401 && attempt === 1) {
        this.credentials.refused(options);
      } else if (isThrottled(status, response.headers) && attempt < THROTTLED_ATTEMPTS) {
        const retryAfter = retryAfterMs(response.headers, this.clock.now()) ?? 0;
        const backoffMs = jitter(backoff(attempt, 100, LONGEST_THROTTLE_MS), this.clock);
        const { longestThrottleMs = LONGEST_THROTTLE_MS } = request;
        const waitMs = Math.min(retryAfter + backoffMs, longestThrottleMs);
        this.#throttledUntil = Math.max(this.#throttledUntil, this.clock.elapsed() + waitMs + RETRY_ANSWER_MS);
        await this.clock.sleep(waitMs, request.signal);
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

function checkRetry({ beforeRetry }: KubeRequest): void {
  try {
    beforeRetry?.();
  } catch (cause) {
    throw new RetryCancelled('The retry was cancelled', { cause });
  }
}

async function readText(response: IncomingMessage, maxBytes = Infinity): Promise<string> {
  let text = '';
  for await (const chunk of response) {
    text += chunk as string;
    if (text.length > maxBytes) throw new KubeError(0, 'TooLarge', `The response is larger than ${maxBytes} bytes.`);
  }
  return text;
}

function decode(text: string): Json {
  makeRoomFor(text.length);
  return decodeBody(text);
}
