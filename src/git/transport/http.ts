import type { OutgoingHttpHeaders } from 'node:http';
import { gzipSync } from 'node:zlib';
import { type HttpResponse, contentTypeOf, sendHttp } from '../../net/http-client.js';
import { isThrottled } from '../../net/retry-after.js';
import { VERSION } from '../../runtime/version.js';
import { GitError, type GitErrorReason, rethrowAsGitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { HttpLocation } from '../location.js';
import { namesMissingObject, remoteError } from '../protocol/pkt-line.js';
import type { Login, TransportOptions } from '../remote.js';
import type { GitService, GitTransport } from './types.js';

/** GitHub App tokens require this user name. Personal tokens on GitHub, GitLab and Gitea work with any. */
const DEFAULT_USERNAME = 'x-access-token';
const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 5;
const GZIP_ABOVE_BYTES = 1024;
/**
 * Several recent secrets are redacted, because a token may be rotated while a request with the old one is in flight.
 */
const REMEMBERED_SECRETS = 8;

interface Call {
  /** The path and query to append to the repository's URL. */
  readonly suffix: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: Buffer;
  readonly idempotent: boolean;
}

/**
 * The repository's URL after redirects. `trusted` is false once a redirect has left the origin that our credential is
 * for.
 */
interface Base {
  readonly url: string;
  readonly trusted: boolean;
}

type GitResponse = HttpResponse & { readonly base: Base; readonly moved: boolean; readonly authenticated: boolean };

/**
 * Git's smart HTTP transport. Skips the usual `info/refs` discovery request, which would double the cost of every poll.
 */
export class HttpTransport implements GitTransport {
  readonly #location: HttpLocation;
  readonly #options: TransportOptions;
  #base: Base;
  #secrets: string[] = [];

  constructor(location: HttpLocation, options: TransportOptions) {
    this.#location = location;
    this.#options = options;
    this.#base = { url: location.url, trusted: true };
  }

  async request(service: GitService, body: Buffer, signal?: AbortSignal): Promise<Buffer> {
    const reads = service === 'git-upload-pack';
    const compress = reads && body.length > GZIP_ABOVE_BYTES;
    const resultType = `application/x-${service}-result`;
    const call: Call = {
      suffix: `/${service}`,
      headers: {
        'content-type': `application/x-${service}-request`,
        accept: resultType,
        ...(compress && { 'content-encoding': 'gzip' }),
      },
      body: compress ? gzipSync(body) : body,
      // A push is never retried here. If the first attempt succeeded, the retry would be refused as stale.
      idempotent: reads,
    };
    const base = this.#base;
    let response = await this.#follow(base, call, signal);
    if ([404, 405, 422].includes(response.status)) {
      // Some hosts redirect only the discovery request, as for a URL without ".git", because stock git always sends
      // that first.
      await this.#discover('git-upload-pack', signal);
      if (this.#base.url !== base.url) response = await this.#follow(this.#base, call, signal);
    }
    return bodyOf(response, resultType);
  }

  async advertise(service: GitService, signal?: AbortSignal): Promise<Buffer> {
    return bodyOf(await this.#discover(service, signal), `application/x-${service}-advertisement`);
  }

  redact(text: string): string {
    return this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
  }

  /** Sends the discovery request. If it is redirected, later requests use the new URL. */
  async #discover(service: GitService, signal?: AbortSignal): Promise<GitResponse> {
    const start = { url: this.#location.url, trusted: true };
    const call = { suffix: `/info/refs?service=${service}`, headers: {}, idempotent: true };
    const response = await this.#follow(start, call, signal);
    if (response.status === 200) this.#base = response.base;
    return response;
  }

  async #follow(start: Base, call: Call, signal?: AbortSignal): Promise<GitResponse> {
    let base = start;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const url = new URL(base.url + call.suffix);
      const login = base.trusted ? await this.#login(base.url, signal) : undefined;
      const response = await sendHttp(this.#options.network, {
        url,
        headers: {
          ...call.headers,
          'git-protocol': 'version=2',
          // Some hosts serve git's protocol only if the user agent starts with "git/".
          'user-agent': `git/gitmada-${VERSION}`,
          ...(login && { authorization: this.#authorization(login) }),
        },
        body: call.body,
        idempotent: call.idempotent,
        stallTimeoutMs: this.#options.stallTimeoutMs,
        maxResponseBytes: LIMITS.responseBytes,
        signal,
      }).catch(rethrowAsGitError);
      const { location } = response.headers;
      if (response.status === 401) {
        login?.refused?.();
        this.#options.onUnauthorized?.(response.headers['www-authenticate']);
      }
      if (!REDIRECTS.includes(response.status) || !location) {
        return { ...response, base, moved: base.url !== this.#location.url, authenticated: login !== undefined };
      }
      const moved = redirectedBase(url, location, call.suffix);
      base = { url: moved, trusted: base.trusted && new URL(moved).origin === url.origin };
    }
    throw new GitError(
      'Protocol',
      `The server redirected more than ${MAX_REDIRECTS} times. Check the repository's URL, and any proxy in front of the server.`,
    );
  }

  async #login(url: string, signal?: AbortSignal): Promise<Login | undefined> {
    const { username, password } = this.#location;
    const given = password || ((await this.#options.token?.(url, signal)) ?? '');
    const login: Login = typeof given === 'string' ? { password: password || given.trim() } : given;
    return login.password || username ? { ...login, username: username || login.username } : undefined;
  }

  #authorization({ username: given, password }: Login): string {
    const username = given || this.#options.username || DEFAULT_USERNAME;
    const encoded = Buffer.from(`${username}:${password}`).toString('base64');
    // In a URL like https://TOKEN@host/, the user name is the secret.
    this.#secrets = [...new Set([encoded, password || username, ...this.#secrets])].slice(0, REMEMBERED_SECRETS);
    return `Basic ${encoded}`;
  }
}

function redirectedBase(from: URL, location: string, suffix: string): string {
  const to = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (!to || (to.protocol !== 'https:' && to.protocol !== from.protocol)) {
    throw new GitError(
      'Protocol',
      'The server redirected to an address that is invalid or less secure. Use the final https URL of the repository.',
    );
  }
  const target = to.origin + to.pathname + to.search;
  if (target.endsWith(suffix) && (to.search === '' || suffix.endsWith(to.search))) {
    return target.slice(0, -suffix.length);
  }
  throw new GitError(
    'Unauthorized',
    `The server redirected to ${to.origin}${to.pathname}, which looks like a login page. Check the URL and the token.`,
  );
}

function bodyOf(response: GitResponse, expectedType: string): Buffer {
  const type = contentTypeOf(response);
  if (response.status !== 200) {
    const serverText = type === 'text/plain' ? response.body.toString('utf8', 0, 4096).trim() : '';
    if (namesMissingObject(serverText)) throw remoteError(serverText);
    const [reason, hint] = explainStatus(response);
    throw new GitError(reason, `HTTP ${response.status}. ${hint}${serverText && ` The server says: ${serverText}`}`);
  }
  if (type !== expectedType) {
    throw new GitError(
      'Protocol',
      `The response has the content type ${type ?? '(none)'}, which is not git's. Check the URL, and that no login page or proxy is in the way.`,
    );
  }
  return response.body;
}

const isGateway = (headers: GitResponse['headers']): boolean => /^Gitmada /i.test(headers['www-authenticate'] ?? '');

function explainStatus({ status, headers, base, moved, authenticated }: GitResponse): [GitErrorReason, string] {
  if (isThrottled(status, headers))
    return ['Unreachable', 'The server is rate-limiting requests, so gitmada pauses before the next one.'];
  if (status === 407) return ['Unreachable', 'Check the user and password in HTTP_PROXY.'];
  if (isGateway(headers)) return ['InvalidUrl', "Give the URL of the source's repository."];
  if ([401, 403, 404].includes(status) && moved && !authenticated) {
    const hint = `The repository moved to ${base.url}, and credentials do not follow it there. Use that URL.`;
    return [status === 404 ? 'NotFound' : 'Unauthorized', hint];
  }
  // Azure DevOps may respond to a wrong token with status 203 and its sign-in page.
  if ([203, 401, 403].includes(status)) {
    return [
      'Unauthorized',
      authenticated
        ? 'The token is wrong, has expired or lacks access. Replace it, or give it access to this repository.'
        : 'A token is needed. Give one with --token-file or GITMADA_TOKEN.',
    ];
  }
  if (status === 404) return ['NotFound', 'There is no such repository, or it needs a token that can see it.'];
  if (status === 413)
    return [
      'TooLarge',
      'The server, or a proxy in front of it, does not accept a request this large. Raise its limit on the size of request bodies.',
    ];
  if (status === 408 || status >= 500)
    return ['Unreachable', 'The server is busy or failing. If this lasts, check the git host.'];
  return [
    'Protocol',
    'The server refused the request. Check the URL, and the logs of the git server and of any proxy.',
  ];
}
