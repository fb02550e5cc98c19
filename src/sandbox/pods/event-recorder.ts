import { randomBytes } from 'node:crypto';
import { type JsonObject, stringAt } from '../../base/json.js';
import { systemClock as clock } from '../../runtime/clock.js';
import type { ApiClient } from '../api-client.js';
import type { PodEvent } from './container.js';
import { timestamp } from './kubelet-messages.js';

/** Like a real kubelet, write a burst of 25 Events of each type for a pod, and then one every five minutes. */
const BURST = 25;
const REFILL_MS = 300_000;

/** Writes the Events of one pod. A repeated Event raises the count of the first. */
export class EventRecorder {
  readonly #client: Pick<ApiClient, 'request'>;
  readonly #series = new Map<string, { name: string; firstTimestamp: string; count: number; isStored: boolean }>();
  /** By type, the time at which the whole burst is available again. */
  readonly #refilledAt = new Map<string, number>();
  #writing: Promise<void> = Promise.resolve();

  constructor(client: Pick<ApiClient, 'request'>) {
    this.#client = client;
  }

  /** Resolves when the Event has been written or dropped. As on a real node, an Event can be lost. */
  record(pod: JsonObject, event: PodEvent, now = clock.now()): Promise<void> {
    return (this.#writing = this.#writing.then(() => this.#write(pod, event, now)).catch(() => undefined));
  }

  async #write(pod: JsonObject, event: PodEvent, now: number): Promise<void> {
    const field = (name: string): string => stringAt(pod, 'metadata', name) ?? '';
    const { fieldPath, ...content } = event;
    const lastTimestamp = timestamp(now);
    const key = JSON.stringify(event);
    const name = `${field('name').slice(0, 200)}.${randomBytes(8).toString('hex')}`;
    const series = this.#series.get(key) ?? { name, firstTimestamp: lastTimestamp, count: 0, isStored: false };
    this.#series.set(key, series);
    const count = ++series.count;
    if (!this.#isAllowed(event.type, now)) return;

    const events = `/api/v1/namespaces/${encodeURIComponent(field('namespace'))}/events`;
    if (series.isStored) {
      const { status } = await this.#client.request('PATCH', `${events}/${series.name}`, { count, lastTimestamp });
      // The API server deletes an Event after an hour.
      if (status !== 404) return;
    }
    const host = stringAt(pod, 'spec', 'nodeName');
    const identity = { namespace: field('namespace'), name: field('name'), uid: field('uid') };
    series.isStored = true;
    await this.#client.request('POST', events, {
      metadata: { name: series.name },
      involvedObject: { apiVersion: 'v1', kind: 'Pod', ...identity, fieldPath },
      ...content,
      count,
      firstTimestamp: series.firstTimestamp,
      lastTimestamp,
      source: { component: 'kubelet', host },
      reportingComponent: 'kubelet',
      reportingInstance: host,
    });
  }

  #isAllowed(type: string, now: number): boolean {
    const refilledAt = Math.max(this.#refilledAt.get(type) ?? 0, now) + REFILL_MS;
    if (refilledAt - now > BURST * REFILL_MS) return false;
    this.#refilledAt.set(type, refilledAt);
    return true;
  }
}
