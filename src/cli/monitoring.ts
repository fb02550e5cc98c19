import { ensure } from '../base/collections.js';
import { UsageError } from '../base/usage-error.js';
import { GitError } from '../git/errors.js';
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

type Operation = 'poll' | 'fetch' | 'push';

const UNUSED_AFTER_MS = 600_000;

/** What `--listen` adds to the hub or the agent. */
export class Monitoring {
  /** It excuses the time that the metered remotes take. */
  readonly watchdog: Watchdog;
  /** By repository. 0 stands for "never", so that an alert also sees a process that has had no success. */
  readonly #succeededAt = new Map<string, Record<Operation | 'asked', number>>();
  readonly #requests: ReturnType<Metrics['counter']>;

  private constructor(
    readonly metrics: Metrics,
    private readonly address: ListenAddress,
    private readonly clock: Clock,
  ) {
    this.watchdog = new Watchdog(clock);
    this.#requests = metrics.counter('git_requests_total', 'Requests to git hosts.', ['operation', 'result']);
    for (const operation of ['poll', 'push'] as const) {
      const help = `When a ${operation} last succeeded, or 0.`;
      metrics.gauges(`git_last_${operation}_timestamp_seconds`, help, ['repository'], () =>
        this.#inUse().map(([repository, times]) => [{ repository }, times[operation] / 1000]),
      );
    }
  }

  /** Undefined without `--listen`. */
  static async from(flags: ListenFlags, role: 'hub' | 'agent', clock: Clock): Promise<Monitoring | undefined> {
    if (flags.listen === undefined) return undefined;
    const address = parseListenAddress(flags.listen);
    if (!address) throw new UsageError('--listen: give a host and a port, such as 0.0.0.0:8080 or [::1]:8080.');
    // A command that is run in the daemon's pod inherits its variables, and must not ask for its port.
    if (flags.dryRun) return undefined;
    if (flags.once) throw new UsageError('--listen: with --once, the process is gone before a request could come.');
    const { Metrics } = await import('../runtime/metrics.js');
    return new Monitoring(new Metrics(role), address, clock);
  }

  /** The same repository, with its requests counted, and those of the repositories that it opens. */
  metered(remote: Remote): Remote {
    const { url, open } = remote;
    return {
      url,
      open: open && ((other) => this.metered(open(other))),
      listRefs: (names, signal) => this.#measure(url, 'poll', () => remote.listRefs(names, signal)),
      fetch: (store, request, signal) => this.#measure(url, 'fetch', () => remote.fetch(store, request, signal)),
      push: (store, request, signal) =>
        this.#measure(
          url,
          'push',
          () => remote.push(store, request, signal),
          (results) => [...results.values()].every(({ ok }) => ok),
        ),
    };
  }

  async serve(vitals: HealthState, logger: Logger, others: readonly Route[] = []): Promise<HttpServer> {
    const routes = [...healthRoutes(vitals), this.metrics.route, ...others];
    const server = await startHttpServer({ ...this.address, routes, logger });
    logger.info({ url: server.url, paths: routes.map(({ path }) => path) }, 'Listening');
    return server;
  }

  /** A state repository that the fleet has left must not look unreachable for ever. */
  #inUse(): [string, Record<Operation, number>][] {
    const all = [...this.#succeededAt];
    const latest = all.reduce((most, [, { asked }]) => Math.max(most, asked), -Infinity);
    return all.filter(([, { asked }]) => latest - asked < UNUSED_AFTER_MS);
  }

  async #measure<Result>(
    url: string,
    operation: Operation,
    call: () => Promise<Result>,
    isAccepted: (result: Result) => boolean = () => true,
  ): Promise<Result> {
    const times = ensure(this.#succeededAt, url, () => ({ poll: 0, fetch: 0, push: 0, asked: 0 }));
    times.asked = this.clock.elapsed();
    try {
      const result = await this.watchdog.whileWaiting(call);
      const accepted = isAccepted(result);
      if (accepted) times[operation] = this.clock.now();
      this.#requests.inc({ operation, result: accepted ? 'Ok' : 'Refused' });
      return result;
    } catch (error) {
      this.#requests.inc({ operation, result: error instanceof GitError ? error.reason : 'Other' });
      throw error;
    }
  }
}

export function metered(remote: Remote, monitoring: Monitoring | undefined): Remote {
  return monitoring?.metered(remote) ?? remote;
}
