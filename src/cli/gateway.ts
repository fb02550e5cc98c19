import { randomUUID } from 'node:crypto';
import type { Source } from '../api/source/source.js';
import { UsageError } from '../base/usage-error.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import { networkFrom } from '../fleet/credentials/resolver.js';
import { type Certificate, watchCertificate } from '../gateway/http/certificate.js';
import { gatewayServerMetrics } from '../gateway/http/metrics.js';
import { GatewayServer, type ServerObserver } from '../gateway/http/server.js';
import { whyUnlisted } from '../gateway/http/unlisted.js';
import { probeGateway } from '../gateway/probe-client.js';
import type { GatewayService } from '../gateway/service.js';
import type { Network } from '../net/network.js';
import { systemClock as clock } from '../runtime/clock.js';
import { type HttpServer, type ListenAddress, type Route, parseListenAddress } from '../runtime/http-server.js';
import type { Logger } from '../runtime/logger.js';
import type { Metrics } from '../runtime/metrics.js';

export interface GatewayFlags extends RepoFlags {
  readonly gateway?: string;
  readonly gatewayCertFile?: string;
  readonly gatewayKeyFile?: string;
  readonly signingKey?: string;
  readonly once?: boolean;
}

export interface Served {
  readonly service: GatewayService;
  /** The source that the fleet is on, to say in the log why a sign-in was refused. */
  readonly source: () => Source | undefined;
  readonly webhook?: Route;
}

/** The public server that `--gateway` adds to the hub. */
export class GatewayPort {
  /** What the server's probe answers. */
  readonly instance = randomUUID();
  readonly #observer?: ServerObserver;
  #server?: GatewayServer;

  private constructor(
    readonly address: ListenAddress,
    private readonly certificate: (() => Certificate) | undefined,
    private readonly network: Network,
    private readonly logger: Logger,
    metrics: Metrics | undefined,
  ) {
    this.#observer = metrics && gatewayServerMetrics(metrics, () => this.#server);
  }

  /** Undefined without `--gateway`. */
  static from(flags: GatewayFlags, logger: Logger, metrics?: Metrics): GatewayPort | undefined {
    const { gatewayCertFile: certFile, gatewayKeyFile: keyFile } = flags;
    if ((certFile === undefined) !== (keyFile === undefined))
      throw new UsageError(
        '--gateway-cert-file and --gateway-key-file go together. Give both, or neither if an Ingress ends TLS.',
      );
    if (flags.gateway === undefined) {
      if (certFile === undefined) return undefined;
      throw new UsageError('--gateway-cert-file needs --gateway. Add that, as in --gateway 0.0.0.0:8443.');
    }
    const address = addressFrom(flags.gateway, flags);
    const hasTls = certFile !== undefined && keyFile !== undefined;
    const certificate = hasTls ? watchCertificate({ certFile, keyFile }, clock, logger) : undefined;
    return new GatewayPort(address, certificate, networkFrom(flags, process.env), logger, metrics);
  }

  /** Rejects unless this process answers at the gateway's public URL. */
  readonly probe = async (url: string, signal: AbortSignal): Promise<void> => {
    const { instance } = await probeGateway(this.network, url, signal);
    if (instance !== this.instance) throw new Error('Another hub answered.');
  };

  async isServedByAnother(url: string | undefined): Promise<boolean> {
    const answer = url === undefined ? undefined : await probeGateway(this.network, url).catch(() => undefined);
    return answer !== undefined && answer.instance !== this.instance;
  }

  /** May be called again once the last server has been closed. */
  async serve({ service, source, webhook }: Served): Promise<HttpServer> {
    const { address, certificate, instance, logger } = this;
    this.#server = await GatewayServer.start({
      ...address,
      service,
      certificate,
      instance,
      webhook,
      whyUnlisted: (signIn) => whyUnlisted(source(), signIn),
      observer: this.#observer,
      clock,
      logger,
    });
    logger.info({ url: this.#server.url, webhook: webhook !== undefined }, 'Serving the gateway');
    return this.#server;
  }
}

function addressFrom(text: string, { once, signingKey }: GatewayFlags): ListenAddress {
  const address = parseListenAddress(text);
  if (!address)
    throw new UsageError(
      '--gateway: give the host and port to listen on, such as 0.0.0.0:8443. The public URL goes in spec.gateway of the Fleet.',
    );
  if (once)
    throw new UsageError(
      '--gateway: with --once, the process is gone before an agent could connect. Remove one of the two flags.',
    );
  if (signingKey === undefined)
    throw new UsageError(
      '--gateway needs --signing-key, so that agents can verify what it serves. Make a key with: ssh-keygen -t ed25519 -N "" -f hub.key',
    );
  return address;
}
