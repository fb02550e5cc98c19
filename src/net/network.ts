// Proxy tunnels use Node's own CONNECT. https-proxy-agent 7.0.6 drops bytes that arrive together with the proxy's
// response, and for ssh those bytes are the server's greeting.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import net, { type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { Duplex } from 'node:stream';
import tls, { type ConnectionOptions, type SecureContext } from 'node:tls';
import { type Clock, systemClock } from '../runtime/clock.js';
import { withTimeout } from '../runtime/timeout.js';
import { NetworkError, connectionFailed } from './errors.js';
import { type Endpoint, proxyFor, withoutBrackets } from './proxy-settings.js';
import { Throttle } from './throttle.js';

export interface NetworkOptions {
  /** The environment to read HTTPS_PROXY, HTTP_PROXY and NO_PROXY from. Default: no proxy. */
  readonly env?: NodeJS.ProcessEnv;
  /**
   * Returns PEM certificates to trust besides Node's built-in CAs. Called before each request, so that the CA can be
   * rotated.
   */
  readonly authorities?: () => Promise<string | undefined>;
  readonly clock?: Clock;
  /** How long a connection stays in its pool unused. Default: 90 seconds. */
  readonly idleMs?: number;
}

export const DEFAULT_STALL_TIMEOUT_MS = 60_000;

export interface StallOptions {
  /** The request fails if no bytes move in either direction for this long. */
  readonly stallTimeoutMs: number;
  readonly signal: AbortSignal | undefined;
}

/** The connection pools for one set of trusted CAs. */
interface Pools {
  readonly authorities: string | undefined;
  readonly secureContext: SecureContext;
  readonly plain: http.Agent;
  readonly secure: https.Agent;
  readonly tunnelled: https.Agent;
}

interface Proxy {
  readonly url: URL;
  readonly secureContext: SecureContext;
}

type TunnelOptions = ConnectionOptions & { readonly tunnel: () => Promise<Socket> };

/** Idle connections close after `timeout`, and do not keep the process alive. */
const POOL = { keepAlive: true, keepAliveMsecs: 60_000, timeout: 90_000 };

/**
 * The state that requests to git hosts and forges share: proxy settings, trusted CAs, connection pools and rate limits.
 */
export class Network {
  readonly throttle: Throttle;
  readonly #options: NetworkOptions;
  #pools: Pools | undefined;

  constructor(options: NetworkOptions = {}) {
    this.#options = options;
    this.throttle = new Throttle(options.clock ?? systemClock);
  }

  /** A network with the same proxies and CAs, which shares no connection with this one. */
  withOwnPools(idleMs: number): Network {
    return new Network({ ...this.#options, idleMs });
  }

  /** Returns the options that send an HTTP request to this URL, directly or through a proxy. */
  async route(url: URL, stall: StallOptions): Promise<RequestOptions> {
    const pools = await this.#currentPools();
    const direct = (to: URL): RequestOptions => ({
      ...endpointOf(to),
      protocol: to.protocol,
      agent: to.protocol === 'https:' ? pools.secure : pools.plain,
      path: url.pathname + url.search,
    });
    const secure = url.protocol === 'https:';
    const proxy = proxyFor(this.#options.env ?? {}, secure ? 'https' : 'http', endpointOf(url));
    if (!proxy) return direct(url);
    if (secure) {
      const options: TunnelOptions = { tunnel: () => connectVia({ url: proxy, ...pools }, endpointOf(url), stall) };
      return { ...options, ...direct(url), agent: pools.tunnelled };
    }
    // Many proxies allow CONNECT only to port 443, so plain HTTP is forwarded by the proxy instead of tunnelled.
    const headers = { host: url.host, ...authorizationFor(proxy) };
    return { ...direct(proxy), ...viaProxy(proxy), path: url.href, headers };
  }

  /** Opens a TCP connection, through HTTPS_PROXY if that applies to the host. */
  async connect(to: Endpoint, stall: StallOptions): Promise<Socket> {
    const url = proxyFor(this.#options.env ?? {}, 'https', to);
    return connectVia(url && { url, ...(await this.#currentPools()) }, to, stall);
  }

  /** Starts new pools when the CAs change, so that no connection verified against the old CAs is reused. */
  async #currentPools(): Promise<Pools> {
    const authorities = await this.#options.authorities?.();
    if (this.#pools && this.#pools.authorities === authorities) return this.#pools;
    const secureContext = contextFor(authorities);
    const pool = { ...POOL, timeout: this.#options.idleMs ?? POOL.timeout };
    return (this.#pools = {
      authorities,
      secureContext,
      plain: new http.Agent(pool),
      secure: new https.Agent({ ...pool, secureContext }),
      tunnelled: new TunnelAgent({ ...pool, secureContext }),
    });
  }
}

let lastContext: { readonly authorities: string | undefined; readonly context: SecureContext } | undefined;

/** Without a context, Node makes one for every connection. One with a CA file parses all of Node's own CAs again. */
function contextFor(authorities: string | undefined): SecureContext {
  if (lastContext && lastContext.authorities === authorities) return lastContext.context;
  // Like git, trust every certificate in the CA file. By default Node also requires the root of an intermediate CA.
  const trust = authorities ? { ca: [...tls.rootCertificates, authorities], allowPartialTrustChain: true } : {};
  return (lastContext = { authorities, context: tls.createSecureContext(trust) }).context;
}

function connectVia(proxy: Proxy | undefined, to: Endpoint, { stallTimeoutMs, signal }: StallOptions): Promise<Socket> {
  const target = proxy ? ` to the proxy ${proxy.url.host}` : '';
  // The socket outlives the request that opened it, so it must not hold on to that request's signal.
  const open = async (opening: AbortSignal): Promise<Socket> => {
    try {
      if (proxy) return await openTunnel(proxy, to, opening);
      const socket = net.connect({ ...to, signal: opening });
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      if (!opening.aborted) throw error;
      throw new NetworkError('Unreachable', `The connection${target} was not made within ${stallTimeoutMs / 1000} s.`);
    }
  };
  return withTimeout(stallTimeoutMs, systemClock, open, signal).catch((cause: Error) => {
    throw connectionFailed(cause, target);
  });
}

async function openTunnel({ url, secureContext }: Proxy, to: Endpoint, signal: AbortSignal): Promise<Socket> {
  const path = `${net.isIPv6(to.host) ? `[${to.host}]` : to.host}:${to.port}`;
  const headers = { host: path, ...authorizationFor(url) };
  const options = { ...viaProxy(url), method: 'CONNECT', path, headers, secureContext, signal, agent: false };
  const request = (url.protocol === 'https:' ? https : http).request(options).end();
  const [{ statusCode: status }, socket, head] = (await once(request, 'connect')) as [IncomingMessage, Socket, Buffer];
  if (status === 200) {
    socket.unshift(head);
    return socket;
  }
  socket.destroy();
  const hint = status === 407 ? 'Check the user and password in HTTPS_PROXY.' : "Check the proxy's rules, or NO_PROXY.";
  const message = `The proxy ${url.host} answered HTTP ${status} for ${to.host}:${to.port}. ${hint}`;
  throw new NetworkError('Unreachable', message);
}

/**
 * Pools TLS connections through a proxy. Each new connection runs over the socket from the request's `tunnel` option.
 */
class TunnelAgent extends https.Agent {
  override createConnection(options: RequestOptions, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const { tunnel, ...rest } = options as TunnelOptions;
    tunnel()
      .then((socket) => tls.connect({ ...rest, socket }))
      .then(
        (socket) => done?.(null, socket),
        (error: Error) => done?.(error, undefined as never),
      );
  }
}

function endpointOf(url: URL): Endpoint {
  return { host: withoutBrackets(url.hostname), port: Number(url.port) || (url.protocol === 'https:' ? 443 : 80) };
}

/** Sets `servername`, or Node would check the proxy's certificate against the Host header, which names the target. */
function viaProxy(proxy: URL): RequestOptions {
  const { host, port } = endpointOf(proxy);
  return { host, port, servername: net.isIP(host) ? '' : host };
}

function authorizationFor({ username, password }: URL): Record<string, string> {
  const encoded = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64');
  return username || password ? { 'proxy-authorization': `Basic ${encoded}` } : {};
}
