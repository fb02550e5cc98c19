import { UsageError } from '../base/usage-error.js';
import { GitMetrics } from '../fleet/git-metrics.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import { type HealthState, Watchdog, healthRoutes } from '../runtime/health.js';
import {
  type HttpServer,
  type ListenAddress,
  type Route,
  parseListenAddress,
  startHttpServer,
} from '../runtime/http-server.js';
import type { Logger } from '../runtime/logger.js';
import type { Metrics } from '../runtime/metrics.js';

export interface ListenFlags {
  readonly listen?: string;
  readonly once?: boolean;
  readonly dryRun?: boolean;
}

/** The health probes and metrics that `--listen` adds to the hub or the agent. */
export class Monitoring {
  readonly watchdog: Watchdog;
  readonly #git: GitMetrics;

  private constructor(
    readonly metrics: Metrics,
    private readonly address: ListenAddress,
    clock: Clock,
  ) {
    this.watchdog = new Watchdog(clock);
    this.#git = new GitMetrics(metrics, this.watchdog, clock);
  }

  /** Undefined without `--listen`. */
  static async from(flags: ListenFlags, role: 'hub' | 'agent', clock: Clock): Promise<Monitoring | undefined> {
    if (flags.listen === undefined) return undefined;
    const address = parseListenAddress(flags.listen);
    if (!address) throw new UsageError('--listen: give a host and a port, such as 0.0.0.0:8080 or [::1]:8080.');
    // `kubectl exec ... gitmada agent --dry-run` inherits GITMADA_LISTEN from the pod, where the running agent already
    // has that port.
    if (flags.dryRun) return undefined;
    if (flags.once)
      throw new UsageError(
        '--listen: with --once, the process is gone before a request could come. Remove one of the two flags.',
      );
    const { Metrics } = await import('../runtime/metrics.js');
    return new Monitoring(new Metrics(role), address, clock);
  }

  metered(remote: Remote): Remote {
    return this.#git.metered(remote);
  }

  async serve(vitals: HealthState, logger: Logger, others: readonly Route[] = []): Promise<HttpServer> {
    const routes = [...healthRoutes(vitals), this.metrics.route, ...others];
    const server = await startHttpServer({ ...this.address, routes, logger });
    logger.info({ url: server.url, paths: routes.map(({ path }) => path) }, 'Listening');
    return server;
  }
}

export function metered(remote: Remote, monitoring: Monitoring | undefined): Remote {
  return monitoring?.metered(remote) ?? remote;
}
