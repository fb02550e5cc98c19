import type { OutgoingHttpHeaders } from 'node:http';
import type { SigningKey } from '../../../crypto/ssh-keys.js';
import { isGatewayChallenge, parseChallenge } from '../../../gateway/protocol/challenge.js';
import { ENDPOINTS, type Endpoint, endpointUrl } from '../../../gateway/protocol/endpoints.js';
import type { Session } from '../../../gateway/protocol/session.js';
import { signInRefusedMessage, startSignIn } from '../../../gateway/protocol/sign-in.js';
import { GitError, rethrowAsGitError } from '../../../git/errors.js';
import { type HttpResponse, sendHttp } from '../../../net/http-client.js';
import type { Network } from '../../../net/network.js';
import { reasonOf, refusalOf } from './refusals.js';

/** A connection that a NAT or proxy has dropped gives no error, so none is used after it has been idle for long. */
const IDLE_MS = 2000;
/** While a proxy answers for a hub that is down, the connection outlasts the backoff, which saves a handshake each time. */
const IDLE_WHILE_REFUSED_MS = 30_000;
/** A challenge may have expired, or have come from a hub that has stopped since. */
const SIGN_IN_ATTEMPTS = 2;
const SMALL_ANSWER_BYTES = 1 << 20;
export const SHORT_STALL_MS = 30_000;

export interface GatewayAccess {
  readonly url: string;
  readonly cluster: string;
  readonly signing: (() => SigningKey) | undefined;
  readonly network: Network;
  /** A `WWW-Authenticate` header that the gateway has just sent. */
  readonly challenge?: string;
}

export interface GatewayCall {
  readonly method: 'GET' | 'POST';
  readonly endpoint: Endpoint;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: Buffer;
  readonly stallTimeoutMs: number;
  /** For a large answer, which is then also compressed if the server can. */
  readonly maxResponseBytes?: number;
}

const SIGN_IN: GatewayCall = { method: 'POST', endpoint: ENDPOINTS.signIn, stallTimeoutMs: SHORT_STALL_MS };

const isChallenge = ({ status, headers }: HttpResponse): boolean =>
  status === 401 && isGatewayChallenge(headers['www-authenticate']);

/** Sends requests to a gateway, and signs in whenever that asks for it. */
export class GatewayConnection {
  readonly #usual: Network;
  readonly #whileRefused: Network;
  #isRefused = false;
  #session: Session | undefined;
  #challenge: string | undefined;
  #lastAcceptedKey: SigningKey | undefined;

  constructor(private readonly access: GatewayAccess) {
    this.#usual = access.network.withOwnPools(IDLE_MS);
    this.#whileRefused = access.network.withOwnPools(IDLE_WHILE_REFUSED_MS);
    this.#challenge = access.challenge;
  }

  /**
   * Returns any answer but the gateway's 401. Requests share no sign-in that is under way, because its connection may be
   * dead.
   */
  async send(call: GatewayCall, authorize: (session: Session) => string, signal?: AbortSignal): Promise<HttpResponse> {
    for (let attempt = 0; attempt <= SIGN_IN_ATTEMPTS; attempt++) {
      const session = this.#session ?? (this.#session = await this.#signIn(signal));
      const response = await this.#exchange(call, authorize(session), signal);
      // The session's key may have been removed while a poll was held, and the agent may have a new one.
      if (!isChallenge(response) && reasonOf(response) !== 'KeyRefused') return response;
      if (this.#session === session) this.#session = undefined;
    }
    throw notRecognized();
  }

  /**
   * A commit can change the agent's key. If the new key is not listed, the agent could never fetch the revert, so it then
   * tries the one that last worked.
   */
  async #signIn(signal: AbortSignal | undefined): Promise<Session> {
    const { signing, cluster } = this.access;
    if (!signing)
      throw new GitError(
        'Unauthorized',
        `This is a gateway, where an agent signs in with its signing key. Give --signing-key, and list its public key in the annotation gitmada.io/agent-keys of Cluster ${cluster}.`,
      );
    const [current, last] = [signing(), this.#lastAcceptedKey];
    for (const key of last && last.publicKey !== current.publicKey ? [current, last] : [current]) {
      const session = await this.#signInWith(key, signal);
      if (!session) continue;
      this.#lastAcceptedKey = key;
      return session;
    }
    throw new GitError('Unauthorized', signInRefusedMessage(cluster, current.publicKey));
  }

  /** Undefined if the gateway refuses the key. */
  async #signInWith(key: SigningKey, signal: AbortSignal | undefined): Promise<Session | undefined> {
    const { cluster, url } = this.access;
    for (let attempt = 0; attempt < SIGN_IN_ATTEMPTS; attempt++) {
      const pending = startSignIn(await this.#takeChallenge(signal), cluster, key, url);
      const response = await this.#exchange(SIGN_IN, pending.authorization, signal);
      if (isChallenge(response)) continue;
      if (reasonOf(response) === 'KeyRefused') return undefined;
      const session = response.status === 200 ? pending.finish(response.body) : undefined;
      if (!session) throw refusalOf(response);
      return session;
    }
    throw notRecognized();
  }

  async #takeChallenge(signal: AbortSignal | undefined): Promise<Buffer> {
    if (this.#challenge === undefined) {
      const response = await this.#exchange(SIGN_IN, undefined, signal);
      if (!isChallenge(response)) throw refusalOf(response);
      this.#challenge = response.headers['www-authenticate'];
    }
    const challenge = parseChallenge(this.#challenge);
    this.#challenge = undefined;
    if (!challenge)
      throw new GitError('Unsupported', "The gateway does not offer this agent's way to sign in. Upgrade the agent.");
    return challenge;
  }

  async #exchange(call: GatewayCall, authorization?: string, signal?: AbortSignal): Promise<HttpResponse> {
    const response = await sendHttp(this.#isRefused ? this.#whileRefused : this.#usual, {
      url: endpointUrl(this.access.url, call.endpoint),
      method: call.method,
      // Some firewalls refuse a request without a user agent.
      headers: { ...call.headers, 'user-agent': 'gitmada', ...(authorization && { authorization }) },
      body: call.body,
      // An `Authorization` header works once.
      idempotent: false,
      isTerse: call.maxResponseBytes === undefined,
      // A push that must wait does not pause the heartbeats.
      ownBackoff: true,
      stallTimeoutMs: call.stallTimeoutMs,
      maxResponseBytes: call.maxResponseBytes ?? SMALL_ANSWER_BYTES,
      signal,
    }).catch(rethrowAsGitError);
    if (isChallenge(response)) this.#challenge = response.headers['www-authenticate'];
    else if (call.maxResponseBytes === undefined) this.#isRefused = response.status >= 400;
    return response;
  }
}

function notRecognized(): GitError {
  return new GitError(
    'Unreachable',
    'The gateway keeps asking the agent to sign in. Check that every proxy passes the Authorization header on, and that all requests reach the same hub.',
  );
}
