import { MINUTE, SECOND } from '../events/problem.js';
import { type Alert, type Alerts, alertBatches, alertsEndpoint } from '../receivers/alertmanager.js';
import type { Channel } from './channel.js';
import type { Endpoint } from './credentials.js';
import type { PostFailure } from './post.js';

/** Shorter than the time between two reads of the record, so that each of those sends the alerts again. */
const RESEND_MS = 30 * SECOND;
const RETRY_FOR_MS = 10 * SECOND;
const LONGEST_RETRY_AFTER_MS = 10 * MINUTE;

const keyOf = ({ labels, endsAt }: Alert): string => JSON.stringify([labels, endsAt]);

/** Alertmanager merges equal alerts, so every hub sends them all, without a claim: at each change, and every minute. */
export class AlertSender {
  #last = { content: '', nextAt: -Infinity };
  /** The resolutions that were delivered. */
  #resolved = new Set<string>();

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
    for (const payload of alertBatches(alerts)) {
      const failure = await this.channel.send(alertsEndpoint(endpoint), () => payload, endAt);
      if (failure) return failure;
    }
    return undefined;
  }
}
