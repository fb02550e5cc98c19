import { ensure } from '../base/collections.js';
import { GitError } from '../git/errors.js';
import type { GatewayLink } from '../git/gateway-link.js';
import type { Remote } from '../git/remote.js';
import type { Clock } from '../runtime/clock.js';
import type { Watchdog } from '../runtime/health.js';
import type { Metrics } from '../runtime/metrics.js';
import { TimeoutError } from '../runtime/timeout.js';

type Operation = 'poll' | 'fetch' | 'push';

/** A repository that has had no request for this long, while others have, is dropped from the metrics. */
const UNUSED_AFTER_MS = 600_000;

/** The Prometheus metrics of a hub's or an agent's requests to git hosts. */
export class GitMetrics {
  /**
   * By repository URL: when each operation last succeeded, and (`asked`) when the last request started. Each time is 0
   * until the first success, so that an alert on its age also fires for a process that has never succeeded.
   */
  readonly #succeededAt = new Map<string, Record<Operation | 'asked', number>>();
  readonly #requests: ReturnType<Metrics['counter']>;

  /** `watchdog` is told while a request runs, so that a slow git host does not fail the liveness probe. */
  constructor(
    metrics: Metrics,
    private readonly watchdog: Watchdog,
    private readonly clock: Clock,
  ) {
    this.#requests = metrics.counter(
      'git_requests_total',
      'Requests to git hosts. The result is Ok, Refused for a push, or the error, such as Unreachable or Unauthorized.',
      ['operation', 'result'],
    );
    for (const operation of ['poll', 'push'] as const) {
      const help = `When a ${operation} last succeeded, or 0.${operation === 'push' ? ' A hub with nothing to decide does not push.' : ''}`;
      metrics.gauges(`git_last_${operation}_timestamp_seconds`, help, ['repository'], () =>
        this.#inUse().map(([repository, times]) => [{ repository }, times[operation] / 1000]),
      );
    }
  }

  /** Wraps a remote so that its requests are counted, along with those of the state repositories that it opens. */
  metered(remote: Remote): Remote {
    const { url, open, chartAccess } = remote;
    const meteredLink = (): GatewayLink | undefined => remote.gateway && this.#meteredLink(url, remote.gateway);
    return {
      url,
      chartAccess,
      get gateway() {
        return meteredLink();
      },
      open: open && ((other) => this.metered(open(other))),
      listRefs: (names, signal) => this.#measure(url, 'poll', () => remote.listRefs(names, signal)),
      fetch: (store, request, signal) => this.#measure(url, 'fetch', () => remote.fetch(store, request, signal)),
      push: (store, request, signal) =>
        this.#measure(url, 'push', () => remote.push(store, request, signal), {
          isAccepted: (results) => [...results.values()].every(({ ok }) => ok),
        }),
    };
  }

  /** A heartbeat counts as a push, as it does on a git host, so that one alert serves both. */
  #meteredLink(url: string, gateway: GatewayLink): GatewayLink {
    return {
      poll: async (request, signal) => {
        // A standby's poll is always open when it takes the Lease, and ending it is no failure.
        const isDropped = (): boolean => signal.aborted && !(signal.reason instanceof TimeoutError);
        const tips = await this.#measure(url, 'poll', () => gateway.poll(request, signal), { isDropped });
        const times = this.#succeededAt.get(url);
        if (times && request.heartbeat) times.push = this.clock.now();
        return tips;
      },
    };
  }

  /**
   * The repositories that are still polled. A repository that the fleet no longer uses is left out, or its ageing
   * timestamp would keep an alert firing for ever.
   */
  #inUse(): [string, Record<Operation, number>][] {
    const all = [...this.#succeededAt];
    const latest = all.reduce((most, [, { asked }]) => Math.max(most, asked), -Infinity);
    return all.filter(([, { asked }]) => latest - asked < UNUSED_AFTER_MS);
  }

  async #measure<Result>(
    url: string,
    operation: Operation,
    call: () => Promise<Result>,
    {
      isAccepted = () => true,
      isDropped,
    }: { isAccepted?: (result: Result) => boolean; isDropped?: () => boolean } = {},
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
      if (!isDropped?.()) this.#requests.inc({ operation, result: error instanceof GitError ? error.reason : 'Other' });
      throw error;
    }
  }
}
