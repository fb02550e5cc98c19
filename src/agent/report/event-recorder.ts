import { messageOf } from '../../api/diagnostics.js';
import type { ResourceType } from '../../kube/api.js';
import { LEASES } from '../../kube/builtin-types.js';
import { hasReason, hasStatus } from '../../kube/errors.js';
import { withTimeout } from '../../runtime/timeout.js';
import { Trigger } from '../../runtime/trigger.js';
import { MANAGER } from '../apply/managers.js';
import type { AgentOptions } from '../options.js';
import { type AgentEvent, type EventReason, type EventSubject, FAILURES, isAmong } from './events.js';

export const EVENTS: ResourceType = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };

/** Of warnings, and again of the others, so that a large sync crowds out no failure. */
export const BURST = 25;
const REFILL_MS = 10_000;
/** A repeat raises the count of its Event, and what was left out is summed up, at most this often. */
export const REPEAT_MS = 60_000;
const REMEMBERED = 250;
const LONGEST_MESSAGE = 1024;
/** What is still unsent at exit gets this long. */
const LAST_SEND_MS = 3000;

type Severity = 'Normal' | 'Warning';

/** One Event, and all the times that it happened. */
interface Series {
  readonly name: string;
  readonly type: Severity;
  readonly reason: string;
  readonly message: string;
  readonly subject: EventSubject;
  readonly firstAt: number;
  lastAt: number;
  count: number;
  sentCount: number;
  sendAt: number;
}

/** Writes Kubernetes Events behind the agent's back: one request at a time, and each tried once. */
export class EventRecorder {
  readonly #series = new Map<string, Series>();
  readonly #omitted = new Map<EventReason, number>();
  /** When every Event so far will have been earned. */
  readonly #paidAt: Record<Severity, number> = { Normal: -Infinity, Warning: -Infinity };
  readonly #bell: Trigger;
  readonly #closing = new AbortController();
  readonly #cutOff = new AbortController();
  readonly #sending: Promise<void>;
  #sumUpAt = Infinity;
  #hasWarned = false;

  constructor(private readonly options: Pick<AgentOptions, 'kube' | 'clock' | 'logger' | 'namespace'>) {
    this.#bell = new Trigger(options.clock);
    this.#sending = this.#run();
  }

  /** It returns at once, and never throws. */
  record({ reason, message, subject = this.#self }: AgentEvent): void {
    const { clock } = this.options;
    const id = JSON.stringify([reason, message, subject]);
    const type = isAmong(FAILURES, reason) ? 'Warning' : 'Normal';
    const known = this.#series.get(id);
    const isQueued = known !== undefined && known.count > known.sentCount;
    if (!isQueued && !this.#earn(type)) {
      this.#omitted.set(reason, (this.#omitted.get(reason) ?? 0) + 1);
      if (this.#sumUpAt !== Infinity) return;
      this.#sumUpAt = clock.elapsed() + REPEAT_MS;
    } else if (known) {
      known.count++;
      known.lastAt = clock.now();
    } else {
      this.#open(id, { type, reason, message, subject });
    }
    this.#bell.fire();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await withTimeout(LAST_SEND_MS, this.options.clock, (limit) => {
      limit.addEventListener('abort', () => this.#cutOff.abort());
      return this.#sending;
    });
  }

  get #self(): EventSubject {
    return {
      apiVersion: LEASES.apiVersion,
      kind: LEASES.kind,
      namespace: this.options.namespace,
      name: 'gitmada-agent',
    };
  }

  #earn(type: Severity): boolean {
    const now = this.options.clock.elapsed();
    const paidAt = Math.max(this.#paidAt[type], now) + REFILL_MS;
    if (paidAt - now > BURST * REFILL_MS) return false;
    this.#paidAt[type] = paidAt;
    return true;
  }

  #open(id: string, about: Pick<Series, 'type' | 'reason' | 'message' | 'subject'>): void {
    const { clock } = this.options;
    const now = clock.now();
    // The subject's own name may be too long, or hold characters that an Event's may not.
    const name = `gitmada.${now.toString(36)}.${Math.floor(clock.random() * 2 ** 48).toString(36)}`;
    this.#series.set(id, { ...about, name, firstAt: now, lastAt: now, count: 1, sentCount: 0, sendAt: -Infinity });
    const [oldest] = this.#series.keys();
    if (oldest !== undefined && this.#series.size > REMEMBERED) this.#series.delete(oldest);
  }

  #sumUp(): void {
    if (this.#omitted.size === 0) return;
    const counts = [...this.#omitted].map(([reason, count]) => `${count} ${reason}`);
    const type = [...this.#omitted.keys()].some((reason) => isAmong(FAILURES, reason)) ? 'Warning' : 'Normal';
    const message = `Too many for an Event each: ${counts.join(', ')}. The agent's log has them all.`;
    this.#open(String(this.#sumUpAt), { type, reason: 'EventsOmitted', message, subject: this.#self });
    this.#omitted.clear();
    this.#sumUpAt = Infinity;
  }

  async #run(): Promise<void> {
    const { clock } = this.options;
    const { signal: closing } = this.#closing;
    while (!this.#cutOff.signal.aborted) {
      const now = closing.aborted ? Infinity : clock.elapsed();
      if (this.#sumUpAt <= now) this.#sumUp();
      const unsent = [...this.#series.values()].filter(({ count, sentCount }) => count > sentCount);
      const next = unsent.find(({ sendAt }) => sendAt <= now);
      if (next) await this.#send(next).catch((error: unknown) => this.#noteFailure(error));
      else if (closing.aborted) return;
      else await this.#bell.wait(Math.min(this.#sumUpAt, ...unsent.map(({ sendAt }) => sendAt)) - now, closing);
    }
  }

  async #send(series: Series): Promise<void> {
    const { kube, clock } = this.options;
    const { name, type, reason, message, subject, count } = series;
    const isRepeat = series.sentCount > 0;
    series.sentCount = count;
    series.sendAt = clock.elapsed() + REPEAT_MS;
    // Kubernetes wants an Event beside its object, and in `default` if that has no namespace.
    const namespace = subject.namespace ?? 'default';
    const address = { type: EVENTS, namespace, name };
    const write = { fieldManager: MANAGER };
    const progress = { count, lastTimestamp: new Date(series.lastAt).toISOString() };
    try {
      if (isRepeat) return void (await kube.patch(address, progress, write, this.#cutOff.signal));
    } catch (error) {
      // Events expire, by default after an hour.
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
    await kube.create(address, event, write, this.#cutOff.signal);
  }

  /** A namespace that is missing or going takes no Event, which is no news. A lack of permission is, once. */
  #noteFailure(error: unknown): void {
    const isNews = !this.#hasWarned && hasStatus(error, 403) && error.details.causes === undefined;
    this.#hasWarned ||= isNews;
    this.options.logger[isNews ? 'warn' : 'debug'](`Cannot record an Event: ${messageOf(error)}`);
  }
}
