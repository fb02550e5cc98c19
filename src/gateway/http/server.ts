import { constants } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, type Server, type ServerResponse, createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { hostInUrl } from '../../base/urls.js';
import { UsageError } from '../../base/usage-error.js';
import type { Clock } from '../../runtime/clock.js';
import type { HttpServer, ListenAddress } from '../../runtime/http-server.js';
import type { Logger } from '../../runtime/logger.js';
import type { GatewayService } from '../service.js';
import type { Certificate } from './certificate.js';
import { type CloseReason, type Connection, Connections } from './connections.js';
import { Exchange, type Outcome } from './exchange.js';
import { LimitedLog } from './limited-log.js';
import { GATEWAY_LIMITS, type GatewayLimits } from './limits.js';
import { Router, type RouterOptions } from './router.js';

export interface ServerObserver {
  onRequest(target: string, outcome: Outcome): void;
  onClosed(reason: CloseReason | 'Full'): void;
}

export interface GatewayServerOptions extends ListenAddress, RouterOptions {
  readonly service: GatewayService;
  /** Default: plain HTTP. */
  readonly certificate?: () => Certificate;
  readonly clock: Pick<Clock, 'elapsed'>;
  readonly logger: Logger;
  readonly observer?: ServerObserver;
  readonly limits?: Partial<GatewayLimits>;
}

export interface GatewayUsage {
  readonly connections: Connections['counts'];
  readonly sessions: number;
  readonly bufferedBytes: number;
  readonly certificateExpiresAt?: number;
}

const SWEEP_MS = 60_000;
/** A whole fleet connects at once after a restart. The kernel lowers this to net.core.somaxconn. */
const BACKLOG = 16_384;
/** The time that the last answers get to reach the kernel before their connections are closed. */
const FLUSH_MS = 50;

/** The gateway's public HTTP server. docs/internals/gateway-protocol.md describes what it serves. */
export class GatewayServer implements HttpServer {
  readonly #server: Server;
  readonly #connections: Connections;
  readonly #router: Router;
  readonly #log: LimitedLog;
  #sweeper?: NodeJS.Timeout;
  #closed?: Promise<void>;
  #url = '';

  private constructor(private readonly options: GatewayServerOptions) {
    const { service, clock, logger, observer } = options;
    const limits = { ...GATEWAY_LIMITS, ...options.limits };
    this.#log = new LimitedLog(logger, clock);
    this.#connections = new Connections(limits, (reason) => observer?.onClosed(reason));
    this.#router = new Router({ service, limits, clock, log: this.#log }, this.#connections, options);
    this.#server = createListener(limits, options.certificate)
      .on('connection', (socket: Socket) => this.#connections.accept(socket))
      .on('drop', () => observer?.onClosed('Full'))
      .on('request', (request, response) => this.#onRequest(request, response))
      .on('checkExpectation', (request, response) => this.#onRequest(request, response));
  }

  static async start(options: GatewayServerOptions): Promise<GatewayServer> {
    const gateway = new GatewayServer(options);
    await gateway.#listen();
    return gateway;
  }

  get url(): string {
    return this.#url;
  }

  get usage(): GatewayUsage {
    return {
      connections: this.#connections.counts,
      sessions: this.#router.sessions.size,
      bufferedBytes: this.#router.buffers.total,
      certificateExpiresAt: this.options.certificate?.().expiresAt,
    };
  }

  /** Answers the requests that are being held, and closes every connection without waiting for its client. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    clearInterval(this.#sweeper);
    const closed = once(this.#server.close(), 'close');
    this.#router.close();
    await delay(FLUSH_MS);
    this.#connections.closeAll();
    await closed;
    // A sign-in that was being verified may have started to watch its cluster.
    this.#router.close();
  }

  async #listen(): Promise<void> {
    const { host, port, certificate } = this.options;
    const name = hostInUrl(host);
    await once(this.#server.listen({ host, port, backlog: BACKLOG }), 'listening').catch((cause: Error) => {
      throw new UsageError(`--gateway: cannot listen on ${name}:${port}. ${listenAdvice(cause)}`);
    });
    this.#url = `${certificate ? 'https' : 'http'}://${name}:${(this.#server.address() as AddressInfo).port}`;
    this.#server.on('error', (err) => this.#log.warn({ err }, 'The gateway could not accept a connection'));
    this.#sweeper = setInterval(() => this.#router.sessions.sweep(), SWEEP_MS);
  }

  #onRequest(request: IncomingMessage, response: ServerResponse): void {
    const connection = this.#connections.of(request.socket);
    if (!connection) return;
    const { current } = connection;
    if (!current) return this.#serve(request, response, connection);
    // Node parses any number of pipelined requests at once, which would get around every limit on connections. One
    // that follows a complete answer is in order: Node may only not have reported that answer as sent yet.
    if (connection.hasNext || !current.isAnswered) return this.#connections.close(connection, 'Pipelined');
    connection.hasNext = true;
    current.onEnd(() => {
      connection.hasNext = false;
      if (!request.socket.destroyed) this.#serve(request, response, connection);
    });
  }

  #serve(request: IncomingMessage, response: ServerResponse, connection: Connection): void {
    // The answer before it has ended the connection. Node 20 would never close this response, to free what it holds.
    if (!response.socket) return this.#connections.close(connection, 'Pipelined');
    const exchange = (connection.current = new Exchange(request, response, connection));
    exchange.onEnd(() => {
      connection.current = connection.signedIn = undefined;
      this.options.observer?.onRequest(request.url ?? '', exchange.outcome);
    });
    if (this.#closed) return exchange.refuse('Stopping', { headers: { connection: 'close' } });
    this.#router.serve(exchange).catch((err: unknown) => {
      this.#log.warn({ cluster: connection.cluster, err }, 'The gateway could not handle a request');
      exchange.refuse('Failed');
    });
  }
}

function createListener(limits: GatewayLimits, certificate: (() => Certificate) | undefined): Server {
  const options = {
    maxHeaderSize: limits.headerBytes,
    headersTimeout: limits.anonymousMs,
    connectionsCheckingInterval: limits.anonymousMs / 3,
    // Bodies have their own deadline, which grows with the bytes that arrive.
    requestTimeout: 0,
    keepAliveTimeout: limits.idleMs,
    noDelay: true,
    // Node's own refusals would queue up past the check for pipelining. `checkExpectation` is handled for that reason too.
    requireHostHeader: false,
  };
  const server = certificate ? withTls(options, certificate) : createServer(options);
  server.maxConnections = limits.connections;
  return server;
}

function withTls(options: Parameters<typeof createTlsServer>[0], certificate: () => Certificate): Server {
  // A renegotiation costs the hub a handshake, on a connection that has already been counted.
  const secureOptions = constants.SSL_OP_NO_RENEGOTIATION;
  let inUse = certificate();
  const server = createTlsServer({ ...options, secureOptions, cert: inUse.cert, key: inUse.key });
  return server.prependListener('connection', () => {
    const current = certificate();
    if (current !== inUse) server.setSecureContext({ secureOptions, cert: current.cert, key: current.key });
    inUse = current;
  });
}

function listenAdvice({ code, message }: NodeJS.ErrnoException): string {
  if (code === 'EADDRINUSE') return 'The port is in use, by --listen or by another process. Choose another port.';
  if (code === 'EACCES') return 'This user may not use that port. Choose one above 1023.';
  return `Give an address of this machine, such as 0.0.0.0:8443, and not the public one. The system says: ${message}`;
}
