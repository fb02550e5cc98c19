import { sign } from 'node:crypto';
import { type HttpResponse, sendHttp } from '../../net/http-client.js';
import { DEFAULT_STALL_TIMEOUT_MS, type Network } from '../../net/network.js';
import { isThrottled } from '../../net/retry-after.js';
import type { Clock } from '../../runtime/clock.js';
import { GitError, rethrowAsGitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { Login } from '../remote.js';

export interface GitHubAppSettings {
  /** The App's client ID, or its numeric app ID. */
  readonly id: string;
  /** The App's RSA private key, in PEM format. */
  readonly privateKey: string;
  /** Default: looked up from the repository. */
  readonly installationId?: string;
  /** The API's root URL. Default: derived from the repository's host. */
  readonly api?: string;
}

interface InstallationToken {
  readonly token: string;
  /** When the token expires, by the monotonic clock (`Clock.elapsed`). */
  readonly expiresAt: number;
}

/** Tokens last an hour. Renewing this early lets git keep working through a short outage of the API. */
const RENEW_BEFORE_MS = 10 * 60_000;
/** GitHub recommends backdating a JWT by a minute, and rejects one that expires more than ten minutes ahead. */
const JWT_BACKDATE_SECONDS = 60;
const JWT_LIFE_SECONDS = 9 * 60;
const TOLERATED_SKEW_MS = 30_000;
/**
 * When the git host answers 401, the token is discarded only if it is older than this. The App may simply lack access
 * to the repository, and would then request a new token at every poll.
 */
const REFUSED_REUSE_MS = 60_000;

/** Exchanges a GitHub App's private key for installation tokens, and caches one token per repository owner. */
export class GitHubApp {
  readonly #settings: GitHubAppSettings;
  readonly #tokens = new Map<string, InstallationToken & { readonly issuedAt: number }>();
  readonly #pending = new Map<string, Promise<InstallationToken>>();
  /** How far GitHub's clock is ahead of ours. */
  #skewMs = 0;

  constructor(
    settings: GitHubAppSettings,
    private readonly network: Network,
    private readonly clock: Clock,
  ) {
    this.#settings = settings;
  }

  async login(repository: string, signal?: AbortSignal): Promise<Login> {
    const url = new URL(repository);
    const owner = `${url.origin}/${url.pathname.split('/')[1]}`;
    const cached = this.#tokens.get(owner);
    const isGoodFor = (ms: number): boolean => cached !== undefined && cached.expiresAt - this.clock.elapsed() > ms;
    const { token } =
      cached && isGoodFor(RENEW_BEFORE_MS)
        ? cached
        : await this.#renew(owner, url, signal).catch((error: unknown) => {
            if (cached && isGoodFor(0)) return cached;
            throw error;
          });
    const refused = (): void => {
      const issued = this.#tokens.get(owner);
      if (issued?.token === token && this.clock.elapsed() - issued.issuedAt > REFUSED_REUSE_MS)
        this.#tokens.delete(owner);
    };
    return { username: 'x-access-token', password: token, refused };
  }

  #renew(owner: string, url: URL, signal?: AbortSignal): Promise<InstallationToken> {
    const pending =
      this.#pending.get(owner) ??
      this.#obtain(url, signal)
        .then((issued) => {
          this.#tokens.set(owner, { ...issued, issuedAt: this.clock.elapsed() });
          return issued;
        })
        .finally(() => this.#pending.delete(owner));
    this.#pending.set(owner, pending);
    return pending;
  }

  async #obtain(url: URL, signal?: AbortSignal): Promise<InstallationToken> {
    const api = this.#settings.api?.replace(/\/+$/, '') ?? apiOf(url);
    const project = url.pathname.replace(/\.git$/, '');
    const installation =
      this.#settings.installationId ??
      Number((await this.#call(`${api}/repos${project}/installation`, undefined, signal)).id);
    const requestedAt = this.clock.elapsed();
    const response = await this.#call(
      `${api}/app/installations/${installation}/access_tokens`,
      Buffer.from('{}'),
      signal,
    );
    const lifeMs = Date.parse(String(response.expires_at)) - (this.clock.now() + this.#skewMs);
    if (typeof response.token === 'string' && lifeMs > 0)
      return { token: response.token, expiresAt: requestedAt + lifeMs };
    throw new GitError('Protocol', `${api} gave the GitHub App no token. Check the address of the API.`);
  }

  /** Calls the API as the App. Redirects are not followed, so the JWT goes to no other server. */
  async #call(url: string, body: Buffer | undefined, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const send = async (): Promise<HttpResponse> => {
      const headers = {
        authorization: `Bearer ${this.#jwt()}`,
        accept: 'application/vnd.github+json',
        ...(body && { 'content-type': 'application/json' }),
      };
      const response = await sendHttp(this.network, {
        url: new URL(url),
        headers,
        body,
        idempotent: true,
        stallTimeoutMs: DEFAULT_STALL_TIMEOUT_MS,
        maxResponseBytes: LIMITS.responseBytes,
        signal,
      }).catch(rethrowAsGitError);
      this.#skewMs = Date.parse(response.headers.date ?? '') - this.clock.now() || 0;
      return response;
    };
    const assumed = this.#skewMs;
    let response = await send();
    // An edge site's clock may be wrong enough to invalidate the JWT. Retry once, using the time from the response's
    // Date header.
    if (response.status === 401 && Math.abs(this.#skewMs - assumed) > TOLERATED_SKEW_MS) response = await send();
    if (response.status !== 200 && response.status !== 201) throw failure(url, response);
    try {
      return { ...(JSON.parse(response.body.toString()) as object) };
    } catch {
      throw new GitError('Protocol', `${url} did not respond with JSON. Check the address of the API.`);
    }
  }

  #jwt(): string {
    const { id, privateKey } = this.#settings;
    const now = Math.floor((this.clock.now() + this.#skewMs) / 1000);
    const claims = { iat: now - JWT_BACKDATE_SECONDS, exp: now + JWT_LIFE_SECONDS, iss: /^\d+$/.test(id) ? +id : id };
    const text = [{ alg: 'RS256', typ: 'JWT' }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    try {
      return `${text}.${sign('RSA-SHA256', Buffer.from(text), privateKey).toString('base64url')}`;
    } catch {
      throw new GitError(
        'Unauthorized',
        "The GitHub App's key is not an RSA private key. Use the .pem file from GitHub.",
      );
    }
  }
}

function apiOf({ origin, hostname }: URL): string {
  return hostname === 'github.com' || hostname.endsWith('.ghe.com') ? `https://api.${hostname}` : `${origin}/api/v3`;
}

function failure(url: string, { status, headers }: HttpResponse): GitError {
  const prefix = `The GitHub App got HTTP ${status} from ${url}.`;
  if (status >= 500 || isThrottled(status, headers))
    return new GitError('Unreachable', `${prefix} GitHub's API is failing or rate-limiting requests.`);
  const hint = status === 401 ? "Check the App's ID and key." : 'Check that the App is installed on the repository.';
  return new GitError('Unauthorized', `${prefix} ${hint}`);
}
