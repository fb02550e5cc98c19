import type { Route } from '../../runtime/http-server.js';
import { ENDPOINTS, type Endpoint, PROTOCOL_VERSIONS, endpointOf } from '../protocol/endpoints.js';
import { parsePoll } from '../protocol/poll.js';
import { probeAnswer } from '../protocol/probe.js';
import { parseBodyClaim, parseRequestHeader } from '../protocol/session.js';
import { Buffers } from './buffers.js';
import type { HubSession } from './cluster.js';
import type { Connections } from './connections.js';
import type { ServerContext } from './context.js';
import type { Exchange } from './exchange.js';
import { GitRequest } from './git-request.js';
import { holdPoll, passOnHeartbeat } from './long-poll.js';
import { Sessions } from './sessions.js';
import { SignIns, type WhyUnlisted } from './sign-ins.js';
import { Webhooks } from './webhooks.js';

export interface RouterOptions {
  /** What `probe` answers, to tell this process from others. */
  readonly instance: string;
  readonly webhook?: Route;
  /** Chooses the text that the log has for a refused sign-in. */
  readonly whyUnlisted?: WhyUnlisted;
}

/** Finds out who sent a request, from its headers alone, and passes it to its endpoint. */
export class Router {
  readonly sessions: Sessions;
  readonly buffers: Buffers;
  readonly #signIns: SignIns;
  readonly #webhooks?: Webhooks;

  constructor(
    private readonly context: ServerContext,
    private readonly connections: Connections,
    private readonly options: RouterOptions,
  ) {
    const { webhook, whyUnlisted = (): 'OtherKey' => 'OtherKey' } = options;
    this.sessions = new Sessions(context);
    this.buffers = new Buffers(context.limits);
    this.#signIns = new SignIns(context, this.sessions, connections, whyUnlisted);
    this.#webhooks = webhook && new Webhooks(webhook, context.limits);
  }

  async serve(exchange: Exchange): Promise<void> {
    const endpoint = endpointOf(exchange.request.url ?? '');
    if (this.#webhooks?.matches(exchange)) return this.#webhooks.serve(exchange);
    if (endpoint === undefined) return exchange.refuse('NotFound');
    if (endpoint === ENDPOINTS.signIn) return this.#signIns.serve(exchange);
    if (endpoint !== ENDPOINTS.probe) return this.#serveAgent(exchange, endpoint);
    const { instance } = this.options;
    exchange.answerJson(probeAnswer({ instance, ready: this.context.service.isReady, versions: PROTOCOL_VERSIONS }));
  }

  close(): void {
    for (const { exchange } of this.sessions.ongoing) exchange.refuse('Stopping', { headers: { connection: 'close' } });
    this.#signIns.close();
    this.sessions.close();
  }

  async #serveAgent(exchange: Exchange, endpoint: Endpoint): Promise<void> {
    const { service, clock } = this.context;
    const { headers, method = '' } = exchange.request;
    const header = parseRequestHeader(headers.authorization);
    if (header && !service.isReady) return exchange.refuse('NotReady');
    const session = header && this.sessions.find(header, method, endpoint);
    if (!session) return this.#signIns.challenge(exchange);
    // This comes before anything is counted, or whoever captured a request could use up the cluster's rates with it.
    if (!session.window.take(header.counter)) return exchange.refuse('Repeated');
    session.usedAt = clock.elapsed();
    this.connections.assign(exchange.connection, session.cluster.name);
    if (endpoint === ENDPOINTS.poll) return this.#poll(exchange, session, header.payload);
    const claim = parseBodyClaim(header.payload);
    if (!claim) return exchange.refuse('BadRequest');
    if (countRequest(exchange, session))
      await new GitRequest(this.context, this.buffers, session, exchange).serve(endpoint, claim);
  }

  #poll(exchange: Exchange, session: HubSession, payload: Buffer): void {
    const poll = parsePoll(payload);
    if (!poll || exchange.hasUnreadBody) return exchange.refuse('BadRequest');
    // A cluster that is over its rate is alive all the same, and must not be failed over.
    passOnHeartbeat(this.context.service, session, poll);
    if (countRequest(exchange, session)) holdPoll(this.context.service, session, exchange, poll);
  }
}

function countRequest(exchange: Exchange, { cluster }: HubSession): boolean {
  if (!cluster.admits(exchange, 'requests')) return false;
  cluster.charge('requests', 1);
  return true;
}
