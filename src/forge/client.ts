// The HTTP client for the APIs of GitHub, GitLab and Gitea (the forges). Their SDKs are not used: gitmada makes the
// same seven calls on all three, and one client can enforce one rule for where a token may be sent.
import type { ZodType } from 'zod';
import { messageOf } from '../api/diagnostics.js';
import { tryParseJson } from '../base/json.js';
import { GitError } from '../git/errors.js';
import type { Login } from '../git/remote.js';
import { NetworkError } from '../net/errors.js';
import { type HttpResponse, sendHttp } from '../net/http-client.js';
import { Network } from '../net/network.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { ForgeError } from './errors.js';
import { rateLimitWait } from './rate-limit.js';

export interface ForgeClientOptions {
  readonly apiUrl: string;
  /** Called before each request, so that the token can be rotated without a restart. */
  readonly token: (signal?: AbortSignal) => Promise<string | Login | undefined>;
  /** The proxies and CAs to use. Default: no proxy, and Node's built-in CAs. */
  readonly network?: Network;
  readonly clock?: Clock;
  readonly signal?: AbortSignal;
}

const TIMEOUT_MS = 30_000;
const MAX_RESPONSE_BYTES = 128 * 2 ** 20;
const MAX_PAGES = 200;
const MAX_REDIRECTS = 5;
const HINTS: Partial<Record<number, string>> = {
  401: 'The token is wrong or has expired.',
  403: 'The token lacks a permission. See docs/guides/forges.md.',
  404: 'Check the API URL, the project and any pull request number, and that the token may see them.',
};

/** A JSON client for one forge's API. The token is never sent to another origin. Callers do their own retries. */
export class ForgeClient {
  readonly #network: Network;

  constructor(private readonly options: ForgeClientOptions) {
    this.#network = options.network ?? new Network();
  }

  async read<T>(path: string, shape: ZodType<T>, query?: object): Promise<T> {
    const url = new URL(this.options.apiUrl + path);
    return parse(url, await this.#send(query ? 'POST' : 'GET', url, query), shape);
  }

  async write(method: string, path: string, body?: object): Promise<void> {
    await this.#send(method, new URL(this.options.apiUrl + path), body);
  }

  /**
   * Reads every page. Only the query string of a `next` link is used, because a forge behind a proxy often links to an
   * internal host name.
   */
  async list<T>(path: string, shape: ZodType<T[]>): Promise<T[]> {
    const url = new URL(this.options.apiUrl + path);
    const items: T[] = [];
    for (let page = 0; page < MAX_PAGES; page++) {
      const response = await this.#send('GET', url);
      for (const item of parse(url, response, shape)) items.push(item);
      const next = /<[^>?]*(\?[^>]*)>\s*;\s*rel="?next\b/.exec(String(response.headers.link ?? ''))?.[1];
      if (next === undefined) return items;
      url.search = next;
    }
    throw new ForgeError(
      `${url.pathname} has more than ${MAX_PAGES} pages. gitmada reads no more than that from the forge's API.`,
    );
  }

  async #login(): Promise<Login> {
    const { token, signal } = this.options;
    const given = await token(signal).catch((error: unknown) => {
      signal?.throwIfAborted();
      if (!(error instanceof GitError)) throw error;
      throw new ForgeError(error.message, error.reason === 'Unreachable' ? { retryInMs: 0 } : { status: 401 });
    });
    const login = typeof given === 'string' ? { password: given } : given;
    if (login && /^[\x21-\x7e]+$/.test(login.password)) return login;
    throw new ForgeError('The forge token is empty, or has a space or a character that is not ASCII.', { status: 401 });
  }

  async #send(method: string, first: URL, body?: object): Promise<HttpResponse> {
    const { password: token, refused } = await this.#login();
    const request = `${method} ${first.origin}${first.pathname}`;
    const redact = (text: string): string => text.replaceAll(token, '***').replaceAll(encodeURIComponent(token), '***');
    let url = first;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const response = await this.#exchange(method, url, token, body).catch((error: unknown) => {
        this.options.signal?.throwIfAborted();
        throw new ForgeError(
          redact(`${request} failed. ${messageOf(error)}`),
          isTransient(error) ? { retryInMs: 0 } : {},
        );
      });
      const { status, headers } = response;
      if (status < 300) return response;
      if (status === 401) refused?.();
      const location = status < 400 ? headers.location : undefined;
      if (location === undefined || !URL.canParse(location, url.href))
        throw this.#statusError(request, response, redact(response.body.toString()));
      url = new URL(location, url);
      if (url.origin !== first.origin) {
        const message = `${request} is redirected to ${url.origin}, where the token is not sent. If the forge has moved, give its new URL.`;
        throw new ForgeError(redact(message), { status });
      }
    }
    throw new ForgeError(`${request} is redirected more than ${MAX_REDIRECTS} times.`);
  }

  #exchange(method: string, url: URL, token: string, body?: object): Promise<HttpResponse> {
    return sendHttp(this.#network, {
      url,
      method,
      headers: {
        accept: 'application/json',
        authorization: `Bearer ${token}`,
        ...(body && { 'content-type': 'application/json' }),
      },
      body: body && Buffer.from(JSON.stringify(body)),
      idempotent: method === 'GET',
      ownBackoff: true,
      maxResponseBytes: MAX_RESPONSE_BYTES,
      stallTimeoutMs: TIMEOUT_MS,
      timeoutMs: TIMEOUT_MS,
      signal: this.options.signal,
    });
  }

  #statusError(request: string, response: HttpResponse, text: string): ForgeError {
    const { status } = response;
    const errorText = errorTextIn(text);
    const limitMs = rateLimitWait(response, errorText, (this.options.clock ?? systemClock).now());
    // 409 is worth a retry: GitLab returns it while another update of the same commit's statuses is in progress.
    const retryInMs = limitMs ?? (status >= 500 || status === 408 || status === 409 ? 0 : undefined);
    const hint = limitMs === undefined ? HINTS[status] : `The forge asks for a wait of ${Math.ceil(limitMs / 1000)} s.`;
    const message = [`${request} gave ${status}${errorText && ` (${errorText})`}.`, hint].filter(Boolean).join(' ');
    return new ForgeError(message, { status, retryInMs });
  }
}

/**
 * Whether a failed request is worth retrying. It is not if `--ca-file` cannot be read (the only source of a GitError
 * here), if the proxy setting is malformed, or if the response was too large.
 */
function isTransient(error: unknown): boolean {
  const isClassified = error instanceof NetworkError || error instanceof GitError;
  return !isClassified || error.reason === 'Unreachable' || error.reason === 'Protocol';
}

function parse<T>(url: URL, { body }: HttpResponse, shape: ZodType<T>): T {
  const result = shape.safeParse(tryParseJson(body.toString()));
  if (result.success) return result.data;
  throw new ForgeError(`${url.origin}${url.pathname} does not respond as this forge's API does. Check the API URL.`);
}

/** The error text from a forge's JSON body, on one line. Empty for other bodies, such as a proxy's HTML page. */
function errorTextIn(text: string): string {
  const { message, error, error_description, errors } = (tryParseJson(text) ?? {}) as Record<string, unknown>;
  return [message, error, error_description, errors]
    .flatMap((part) => (part ? [typeof part === 'string' ? part : JSON.stringify(part)] : []))
    .join(': ')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .slice(0, 300);
}
