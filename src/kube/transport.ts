import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { messageOf } from '../api/diagnostics.js';
import { type Json, tryParseJson } from '../base/json.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import { VERSION } from '../runtime/version.js';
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
  readonly silenceMs: number;
  readonly signal?: AbortSignal;
}

const THROTTLED_ATTEMPTS = 6;
const LONGEST_THROTTLE_MS = 15_000;
/** Below the idle limit of common load balancers, which drop a connection without a word. */
const IDLE_CONNECTION_MS = 30_000;

/** JSON over kept-alive connections to one API server. */
export class KubeTransport {
  readonly #protocol: typeof http | typeof https;
  readonly #pool: http.Agent;

  constructor(
    private readonly credentials: KubeCredentials,
    private readonly clock: Clock,
  ) {
    this.#protocol = credentials.server.protocol === 'http:' ? http : https;
    this.#pool = new this.#protocol.Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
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
        const asked = Number(response.headers['retry-after']) * 1000 || 0;
        const own = jitter(backoff(attempt, 100, LONGEST_THROTTLE_MS), this.clock);
        await this.clock.sleep(Math.min(asked + own, LONGEST_THROTTLE_MS), request.signal);
      } else throw error;
    }
  }

  #send(request: KubeRequest, options: RequestOptions): Promise<IncomingMessage> {
    const { server } = this.credentials;
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) query.set(name, value);
    const body = request.body === undefined ? undefined : Buffer.from(encodeBody(request.body));

    return new Promise((resolve, reject) => {
      let answer: IncomingMessage | undefined;
      const outgoing = this.#protocol.request(server, {
        ...options,
        agent: options.agent ?? this.#pool,
        method: request.method,
        path: `${server.pathname.replace(/\/$/, '')}${request.path}${query.size > 0 ? `?${query.toString()}` : ''}`,
        timeout: request.silenceMs,
        signal: request.signal,
        headers: {
          ...(options.headers as http.OutgoingHttpHeaders),
          'user-agent': `gitmada/${VERSION}`,
          accept: request.accept ?? 'application/json',
          ...(body && { 'content-type': request.contentType ?? 'application/json', 'content-length': body.length }),
        },
      });
      outgoing.on('response', (response) => resolve((answer = response.setEncoding('utf8'))));
      outgoing.on('timeout', () => (answer ?? outgoing).destroy(new Error(`no answer for ${request.silenceMs} ms`)));
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        // The server closed an idle connection as we took it. Each of our requests is safe to repeat.
        const closed = !answer && outgoing.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(error.code ?? '');
        if (closed) resolve(this.#send(request, options));
        else reject(error);
      });
      outgoing.end(body);
    });
  }
}

async function readText(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of response) text += chunk as string;
  return text;
}
