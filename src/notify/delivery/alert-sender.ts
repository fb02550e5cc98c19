import { MINUTE, SECOND } from '../events/problem.js';
import { type Alert, type Alerts, alertBatches, alertsEndpoint } from '../receivers/alertmanager.js';
import type { Channel } from './channel.js';
import type { Endpoint } from './credentials.js';
import type { PostFailure } from './post.js';

/** Shorter than the time between two reads of the record, so that each of those sends the alerts again. */
const RESEND_MS = 30 * SECOND;
const RETRY_FOR_MS = 10 * SECOND;
const LONGEST_RETRY_AFTER_MS = 10 * MINUTE;

/** A smaller difference between the clocks does no harm, and may only be the request's delay. */
const MIN_SKEW_MS = MINUTE;

const keyOf = ({ labels, endsAt }: Alert): string => JSON.stringify([labels, endsAt]);

/** Alertmanager merges equal alerts, so every hub sends them all, without a claim: at each change, and every minute. */
export class AlertSender {
  #last = { content: '', nextAt: -Infinity };
  /** The resolutions that were delivered. */
  #resolved = new Set<string>();
  /**
   * How far each replica's clock is ahead of the hub's. Alertmanager compares an alert's end with its own clock, so a hub
   * that is an hour behind would otherwise resolve every alert that it sends.
   */
  readonly #skewsMs = new Map<string, number>();

  constructor(private readonly channel: Channel) {}

  send({ firing, resolved }: Alerts): void {
    const { credentials, delivery, failure, options } = this.channel;
    const startAt = options.clock.elapsed();
    const content = JSON.stringify([credentials?.id, firing.map(({ labels, annotations }) => [labels, annotations])]);
    const isNew = content !== this.#last.content && failure?.retryAfterMs === undefined;
    if (!credentials || delivery || (!isNew && startAt < this.#last.nextAt)) return;
    const alerts = [...firing, ...resolved.filter((alert) => !this.#resolved.has(keyOf(alert)))];
    this.channel.start(async () => {
      const results = await Promise.all(
        credentials.endpoints.map((it) => this.#sendTo(it, alerts, startAt + RETRY_FOR_MS)),
      );
      const failed = results.find(Boolean);
      const waitMs = Math.min(Math.max(failed?.retryAfterMs ?? 0, RESEND_MS), LONGEST_RETRY_AFTER_MS);
      this.#last = { content, nextAt: startAt + waitMs };
      if (failed) return failed;
      this.#resolved = new Set(resolved.map(keyOf));
      options.onResult('Sent');
      return undefined;
    });
  }

  async #sendTo(endpoint: Endpoint, alerts: readonly Alert[], endAt: number): Promise<PostFailure | undefined> {
    const { href } = endpoint.url;
    const onTime = (time: number): void => {
      const skewMs = time - this.channel.options.clock.now();
      this.#skewsMs.set(href, Math.abs(skewMs) < MIN_SKEW_MS ? 0 : skewMs);
    };
    const sendAll = async (some: readonly Alert[]): Promise<PostFailure | undefined> => {
      for (const payload of alertBatches(some, this.#skewsMs.get(href) ?? 0)) {
        const failure = await this.channel.send(alertsEndpoint(endpoint), () => ({ ...payload, onTime }), endAt);
        if (failure) return failure;
      }
      if (!this.#skewsMs.has(href)) this.#skewsMs.set(href, 0);
      return undefined;
    };
    // The first request has no alerts, and only asks for the time.
    return (this.#skewsMs.has(href) ? undefined : await sendAll([])) ?? sendAll(alerts);
  }
}
