import { EVENT_REASONS, type EventReason } from '../../api/protocol/reasons.js';
import { TokenBucket } from '../../base/token-bucket.js';
import type { ResourceType } from '../../kube/api.js';
import { LEASES } from '../../kube/builtin-types.js';
import { hasReason, hasStatus } from '../../kube/errors.js';
import { withTimeout } from '../../runtime/timeout.js';
import { Trigger } from '../../runtime/trigger.js';
import { MANAGER } from '../apply/managers.js';
import type { AgentOptions } from '../options.js';
import type { AgentEvent, EventSubject } from './events.js';

export const EVENTS: ResourceType = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };

/**
 * How many Events may be recorded at once. Warnings have a limit of their own, so that a large sync crowds out no
 * failure.
 */
export const BURST = 25;
const REFILL_MS = 10_000;
/** The least time between two updates of a repeated Event's count, and between two summaries of omitted Events. */
export const REPEAT_MS = 60_000;
const MOST_SERIES = 250;
const LONGEST_MESSAGE = 1024;
/** At exit, Events that are still queued get this long to be sent. */
const LAST_SEND_MS = 3000;

type Severity = 'Normal' | 'Warning';

/** One Event object, with the count of its occurrences. */
interface Series {
  readonly name: string;
  readonly type: Severity;
  readonly reason: EventReason;
  readonly message: string;
  readonly subject: EventSubject;
  readonly firstAt: number;
  lastAt: number;
  count: number;
  sentCount: number;
  sendAt: number;
}

/**
 * Writes Kubernetes Events in the background, so that no apply waits for one. It sends one request at a time, and never
 * retries.
 */
export class EventRecorder {
  readonly #series = new Map<string, Series>();
  readonly #omitted = new Map<EventReason, number>();
  readonly #rateLimits: Record<Severity, TokenBucket> = {
    Normal: new TokenBucket(REFILL_MS, BURST * REFILL_MS),
    Warning: new TokenBucket(REFILL_MS, BURST * REFILL_MS),
  };
  readonly #wakeUp: Trigger;
  readonly #closing = new AbortController();
  readonly #abortRequests = new AbortController();
  readonly #sending: Promise<void>;
  #summariseAt = Infinity;
  #hasWarned = false;

  constructor(private readonly options: Pick<AgentOptions, 'kube' | 'clock' | 'logger' | 'namespace'>) {
    this.#wakeUp = new Trigger(options.clock);
    this.#sending = this.#run();
  }

  /** Queues an event. Returns at once, and never throws. */
  record({ reason, message, subject = this.#lease }: AgentEvent): void {
    const { clock } = this.options;
    const id = JSON.stringify([reason, message, subject]);
    const { type } = EVENT_REASONS[reason];
    const known = this.#series.get(id);
    const isQueued = known !== undefined && known.count > known.sentCount;
    if (!isQueued && !this.#rateLimits[type].take(clock.elapsed())) {
      this.#omitted.set(reason, (this.#omitted.get(reason) ?? 0) + 1);
      if (this.#summariseAt !== Infinity) return;
      this.#summariseAt = clock.elapsed() + REPEAT_MS;
    } else if (known) {
      known.count++;
      known.lastAt = clock.now();
    } else {
      this.#startSeries(id, { type, reason, message, subject });
    }
    this.#wakeUp.fire();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await withTimeout(LAST_SEND_MS, this.options.clock, (limit) => {
      limit.addEventListener('abort', () => this.#abortRequests.abort());
      return this.#sending;
    });
  }

  get #lease(): EventSubject {
    return {
      apiVersion: LEASES.apiVersion,
      kind: LEASES.kind,
      namespace: this.options.namespace,
      name: 'gitmada-agent',
    };
  }

  #startSeries(id: string, about: Pick<Series, 'type' | 'reason' | 'message' | 'subject'>): void {
    const { clock } = this.options;
    const now = clock.now();
    // The Event is not named after its object, whose name may be too long or have characters that an Event's name may
    // not.
    const name = `gitmada.${now.toString(36)}.${Math.floor(clock.random() * 2 ** 48).toString(36)}`;
    this.#series.set(id, { ...about, name, firstAt: now, lastAt: now, count: 1, sentCount: 0, sendAt: -Infinity });
    const [oldest] = this.#series.keys();
    if (oldest !== undefined && this.#series.size > MOST_SERIES) this.#series.delete(oldest);
  }

  #summariseOmitted(): void {
    if (this.#omitted.size === 0) return;
    const counts = [...this.#omitted].map(([reason, count]) => `${count} ${reason}`);
    const type = [...this.#omitted.keys()].some((reason) => EVENT_REASONS[reason].type === 'Warning')
      ? 'Warning'
      : 'Normal';
    const message = `The rate limit dropped these Events: ${counts.join(', ')}. See the agent's log for each of them.`;
    this.#startSeries(String(this.#summariseAt), { type, reason: 'EventsOmitted', message, subject: this.#lease });
    this.#omitted.clear();
    this.#summariseAt = Infinity;
  }

  async #run(): Promise<void> {
    const { clock } = this.options;
    const { signal: closing } = this.#closing;
    while (!this.#abortRequests.signal.aborted) {
      const now = closing.aborted ? Infinity : clock.elapsed();
      if (this.#summariseAt <= now) this.#summariseOmitted();
      const unsent = [...this.#series.values()].filter(({ count, sentCount }) => count > sentCount);
      const next = unsent.find(({ sendAt }) => sendAt <= now);
      if (next) await this.#send(next).catch((error: unknown) => this.#noteFailure(error));
      else if (closing.aborted) return;
      else await this.#wakeUp.wait(Math.min(this.#summariseAt, ...unsent.map(({ sendAt }) => sendAt)) - now, closing);
    }
  }

  async #send(series: Series): Promise<void> {
    const { kube, clock } = this.options;
    const { name, type, reason, message, subject, count } = series;
    const isRepeat = series.sentCount > 0;
    series.sentCount = count;
    series.sendAt = clock.elapsed() + REPEAT_MS;
    // Kubernetes requires an Event to be in its object's namespace, or in `default` for a cluster-scoped object.
    const namespace = subject.namespace ?? 'default';
    const address = { type: EVENTS, namespace, name };
    const write = { fieldManager: MANAGER };
    const progress = { count, lastTimestamp: new Date(series.lastAt).toISOString() };
    try {
      if (isRepeat) return void (await kube.patch(address, progress, write, this.#abortRequests.signal));
    } catch (error) {
      // Events expire, by default after an hour. If this one has, create it again below.
      if (!hasReason(error, 'NotFound')) throw error;
    }
    const event = {
      apiVersion: EVENTS.apiVersion,
      kind: EVENTS.kind,
      metadata: { name, namespace },
      involvedObject: { ...subject },
      type,
      reason,
      message: message.slice(0, LONGEST_MESSAGE),
      source: { component: 'gitmada-agent' },
      firstTimestamp: new Date(series.firstAt).toISOString(),
      ...progress,
    };
    await kube.create(address, event, write, this.#abortRequests.signal);
  }

  /**
   * Warns once if RBAC forbids Events. Other failures are expected, as when the namespace is missing or terminating.
   */
  #noteFailure(error: unknown): void {
    const isFirstDenial = !this.#hasWarned && hasStatus(error, 403) && error.details.causes === undefined;
    this.#hasWarned ||= isFirstDenial;
    const { logger } = this.options;
    if (isFirstDenial)
      logger.warn({ err: error }, 'Cannot record an Event. Allow the agent to create and patch events');
    else logger.debug({ err: error }, 'Cannot record an Event');
  }
}
