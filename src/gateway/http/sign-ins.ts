import { CHALLENGE_LIFETIME_MS, Challenges } from '../protocol/challenge.js';
import { type SignIn, parseSignIn, sessionKeyOf, signInAnswer } from '../protocol/sign-in.js';
import type { Connections } from './connections.js';
import type { ServerContext } from './context.js';
import type { Exchange } from './exchange.js';
import { FairQueue } from './fair-queue.js';
import type { Sessions } from './sessions.js';
import type { Unlisted } from './unlisted.js';

export type WhyUnlisted = (signIn: SignIn) => Unlisted | undefined;

const REFUSED: Record<Unlisted | 'BadSignature', string> = {
  UnknownCluster:
    "Refused a sign-in for a cluster that is not in the source. Check the agent's --cluster, or add the Cluster",
  OtherRepository:
    "Refused a sign-in for a cluster that uses another state repository. Check the agent's --repo, spec.gateway in the Fleet, and the Cluster's gitmada.io/state-repo",
  NoKeys:
    "Refused a sign-in for a cluster that lists no key. Add the public half of its agent's --signing-key to gitmada.io/agent-keys",
  OtherKey:
    "Refused a sign-in with a key that the cluster does not list. If the agent's own log shows this key, add it to gitmada.io/agent-keys",
  NotLanded:
    'Refused a sign-in with a key that the source lists. It works once the hub has pushed that change. If this lasts, check "gitmada status"',
  BadSignature: "Refused a sign-in that names one of the cluster's keys, but was not signed with it",
};

/**
 * Turns sign-ins into sessions. A failure is never counted against a cluster or an address, since anyone can use a
 * cluster's name, and a whole fleet may share one address.
 */
export class SignIns {
  readonly #challenges = new Challenges();
  readonly #queue: FairQueue;
  /** When each challenge was used, oldest first. Only a valid signature adds one. */
  readonly #used = new Map<string, number>();

  constructor(
    private readonly context: ServerContext,
    private readonly sessions: Sessions,
    private readonly connections: Connections,
    private readonly whyUnlisted: WhyUnlisted,
  ) {
    this.#queue = new FairQueue(context.limits.signaturesPerSecond);
  }

  challenge(exchange: Exchange): void {
    const header = this.#challenges.issue(this.context.clock.elapsed());
    exchange.refuse('SignInNeeded', { headers: { 'www-authenticate': header } });
  }

  async serve(exchange: Exchange): Promise<void> {
    const signIn = parseSignIn(exchange.request.headers.authorization);
    if (!signIn) return this.challenge(exchange);
    if (!this.#mayTry(exchange, signIn)) return;
    await new Promise<void>((resolve) => {
      exchange.onEnd(this.#queue.add(signIn.cluster, resolve));
    });
    // The challenge may have expired in the queue, or the key been removed.
    if (exchange.isOpen && this.#mayTry(exchange, signIn)) this.#verify(exchange, signIn);
  }

  close(): void {
    this.#queue.close();
  }

  /** The checks that cost next to nothing. A stranger who lacks the cluster's public key gets no further. */
  #mayTry(exchange: Exchange, signIn: SignIn): boolean {
    const { service, clock } = this.context;
    if (!this.#challenges.isFresh(signIn.challenge, clock.elapsed())) this.challenge(exchange);
    else if (!service.isReady) exchange.refuse('NotReady');
    else if (service.keysOf(signIn.cluster)?.includes(signIn.publicKey)) return true;
    else {
      const cause = this.whyUnlisted(signIn);
      if (cause) this.#refuse(exchange, signIn, cause);
      else exchange.refuse('NotReady');
    }
    return false;
  }

  #verify(exchange: Exchange, signIn: SignIn): void {
    const key = sessionKeyOf(signIn, this.#challenges.exchange);
    if (!key) return this.#refuse(exchange, signIn, 'BadSignature');
    if (!this.#useOnce(signIn)) return this.challenge(exchange);
    const cluster = this.sessions.cluster(signIn.cluster);
    if (!cluster.admits(exchange, 'signIns')) return;
    cluster.charge('signIns', 1);
    this.connections.assign(exchange.connection, cluster.name);
    exchange.answerJson(signInAnswer(this.sessions.start(cluster, signIn, key), key));
  }

  #useOnce({ cluster, challenge }: SignIn): boolean {
    const now = this.context.clock.elapsed();
    for (const [used, at] of this.#used) {
      if (now - at <= CHALLENGE_LIFETIME_MS) break;
      this.#used.delete(used);
    }
    const id = `${cluster} ${challenge.toString('base64')}`;
    if (this.#used.has(id)) return false;
    this.#used.set(id, now);
    return true;
  }

  #refuse(exchange: Exchange, { cluster, publicKey }: SignIn, cause: keyof typeof REFUSED): void {
    exchange.refuse('KeyRefused');
    this.context.log.warn({ cluster, claimedKey: publicKey, address: exchange.connection.address }, REFUSED[cause]);
  }
}
