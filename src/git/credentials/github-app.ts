import { sign } from 'node:crypto';
import { type HttpResponse, sendHttp } from '../../net/http-client.js';
import { DEFAULT_STALL_TIMEOUT_MS, type Network } from '../../net/network.js';
import { isThrottled } from '../../net/retry-after.js';
import type { Clock } from '../../runtime/clock.js';
import { GitError, rethrowAsGitError } from '../errors.js';
import { LIMITS } from '../limits.js';
import type { Login } from '../remote.js';

export interface GitHubAppSettings {
  /** The client ID, or the app ID. */
  readonly id: string;
  /** In PEM. */
  readonly privateKey: string;
  /** Default: the installation on each repository. */
  readonly installationId?: string;
  /** Default: the API of the repository's host. */
  readonly api?: string;
}

interface Grant {
  readonly token: string;
  /** By `Clock.elapsed`. */
  readonly expiresAt: number;
}

/** Tokens last an hour. Renewing early lets the API be down for a while. */
const RENEW_BEFORE_MS = 10 * 60_000;
/** GitHub advises dating a JWT this far back, and refuses one that ends over ten minutes ahead. */
const JWT_BACKDATE_SECONDS = 60;
const JWT_LIFE_SECONDS = 9 * 60;
const TOLERATED_SKEW_MS = 30_000;
/** A token that git refuses may just lack access, so it is replaced no more often than this. */
const REFUSED_REUSE_MS = 60_000;

/** Trades an App's private key for installation tokens, and keeps one for each owner of repositories. */
export class GitHubApp {
  readonly #settings: GitHubAppSettings;
  readonly #grants = new Map<string, Grant & { readonly since: number }>();
  readonly #pending = new Map<string, Promise<Grant>>();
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
    const held = this.#grants.get(owner);
    const isGoodFor = (ms: number): boolean => held !== undefined && held.expiresAt - this.clock.elapsed() > ms;
    const { token } =
      held && isGoodFor(RENEW_BEFORE_MS)
        ? held
        : await this.#renew(owner, url, signal).catch((error: unknown) => {
            if (held && isGoodFor(0)) return held;
            throw error;
          });
    const refused = (): void => {
      const grant = this.#grants.get(owner);
      if (grant?.token === token && this.clock.elapsed() - grant.since > REFUSED_REUSE_MS) this.#grants.delete(owner);
    };
    return { username: 'x-access-token', password: token, refused };
  }

  #renew(owner: string, url: URL, signal?: AbortSignal): Promise<Grant> {
    const pending =
      this.#pending.get(owner) ??
      this.#obtain(url, signal)
        .then((grant) => {
          this.#grants.set(owner, { ...grant, since: this.clock.elapsed() });
          return grant;
        })
        .finally(() => this.#pending.delete(owner));
    this.#pending.set(owner, pending);
    return pending;
  }

  async #obtain(url: URL, signal?: AbortSignal): Promise<Grant> {
    const api = this.#settings.api?.replace(/\/+$/, '') ?? apiOf(url);
    const project = url.pathname.replace(/\.git$/, '');
    const installation =
      this.#settings.installationId ??
      Number((await this.#call(`${api}/repos${project}/installation`, undefined, signal)).id);
    const askedAt = this.clock.elapsed();
    const answer = await this.#call(
      `${api}/app/installations/${installation}/access_tokens`,
      Buffer.from('{}'),
      signal,
    );
    const lifeMs = Date.parse(String(answer.expires_at)) - (this.clock.now() + this.#skewMs);
    if (typeof answer.token === 'string' && lifeMs > 0) return { token: answer.token, expiresAt: askedAt + lifeMs };
    throw new GitError('Protocol', `${api} gave the GitHub App no token. Check the address of the API.`);
  }

  /** No redirect is followed. */
  async #call(url: string, body: Buffer | undefined, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const send = async (): Promise<HttpResponse> => {
      const headers = {
        authorization: `Bearer ${this.#jwt()}`,
        accept: 'application/vnd.github+json',
        ...(body && { 'content-type': 'application/json' }),
      };
      const answer = await sendHttp(this.network, {
        url: new URL(url),
        headers,
        body,
        idempotent: true,
        stallTimeoutMs: DEFAULT_STALL_TIMEOUT_MS,
        maxResponseBytes: LIMITS.responseBytes,
        signal,
      }).catch(rethrowAsGitError);
      this.#skewMs = Date.parse(answer.headers.date ?? '') - this.clock.now() || 0;
      return answer;
    };
    const assumed = this.#skewMs;
    let answer = await send();
    // A site's clock may be far off, and the answer has told us the right time.
    if (answer.status === 401 && Math.abs(this.#skewMs - assumed) > TOLERATED_SKEW_MS) answer = await send();
    if (answer.status !== 200 && answer.status !== 201) throw failure(url, answer);
    try {
      return { ...(JSON.parse(answer.body.toString()) as object) };
    } catch {
      throw new GitError('Protocol', `${url} does not answer in JSON. Check the address of the API.`);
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
      throw new GitError('Unauthorized', "The GitHub App's key is no RSA private key. Use the .pem file from GitHub.");
    }
  }
}

function apiOf({ origin, hostname }: URL): string {
  return hostname === 'github.com' || hostname.endsWith('.ghe.com') ? `https://api.${hostname}` : `${origin}/api/v3`;
}

function failure(url: string, { status, headers }: HttpResponse): GitError {
  const start = `The GitHub App got HTTP ${status} from ${url}.`;
  if (status >= 500 || isThrottled(status, headers)) return new GitError('Unreachable', start);
  const advice = status === 401 ? 'Check its ID and key.' : 'Check that it is installed on the repository.';
  return new GitError('Unauthorized', `${start} ${advice}`);
}
