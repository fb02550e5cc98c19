import { type JsonObject, isObject, objectAt, stringAt } from '../../base/json.js';
import { systemClock as clock } from '../../runtime/clock.js';
import type { ApiClient } from '../api-client.js';
import { EventRecorder } from './event-recorder.js';
import { PodLifecycle, type PodOutcome } from './lifecycle.js';
import { podStatus } from './pod-status.js';
import { type FindObject, type Reference, podReferences } from './references.js';

export interface JournalEntry {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly event: 'Started' | PodOutcome;
}

const RETRY_MS = 250;
/** A longer wait is split into several timers, because Node fires a timer of more than 24 days at once. */
const LONGEST_WAIT_MS = 3_600_000;
/** The HTTP statuses which mean that the pod was deleted, or was replaced by another with the same name. */
const GONE = [404, 409, 422];

export function podPath(namespace: string, name: string): string {
  return `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}`;
}

/**
 * One pod on a simulated node. As on a real node, the pod starts and ends even while the API server is down, and its
 * status is reported once the API server is back.
 */
export class SimulatedPod {
  readonly node: string;
  readonly #identity: Pick<JournalEntry, 'namespace' | 'name' | 'uid'>;
  readonly #path: string;
  readonly #client: ApiClient;
  readonly #record: (entry: JournalEntry) => void;
  readonly #removed = new AbortController();
  readonly #lifecycle: PodLifecycle;
  readonly #events: EventRecorder;
  #object: JsonObject;
  #journaled: JournalEntry['event'] | undefined;
  #lookup: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #reporting: Promise<void> = Promise.resolve();
  #reported = '';
  #deleted = false;

  constructor(object: JsonObject, client: ApiClient, record: (entry: JournalEntry) => void) {
    const field = (name: string): string => stringAt(object, 'metadata', name) ?? '';
    this.node = stringAt(object, 'spec', 'nodeName') ?? '';
    this.#identity = { namespace: field('namespace'), name: field('name'), uid: field('uid') };
    this.#path = podPath(field('namespace'), field('name'));
    this.#object = object;
    this.#client = client;
    this.#record = record;
    this.#lifecycle = new PodLifecycle(object, clock.now());
    this.#events = new EventRecorder(client);
  }

  get running(): boolean {
    return this.#journaled === 'Started';
  }

  get #terminating(): boolean {
    return stringAt(this.#object, 'metadata', 'deletionTimestamp') !== undefined;
  }

  /** Call this with each new version of the Pod object. A change of its annotations changes the simulated behavior. */
  update(object: JsonObject): void {
    this.#object = object;
    this.#sync();
  }

  /** Resolves once the pod has had its chance to start, which takes requests if it uses a ConfigMap or Secret. */
  async settled(): Promise<void> {
    await this.#lookup;
  }

  finish(outcome: PodOutcome): Promise<void> {
    this.#end(outcome);
    return this.#report();
  }

  async evict(): Promise<void> {
    await this.#client.request('DELETE', this.#path, this.#deleteOptions());
  }

  /** Call this when the Pod object has been deleted. It kills the pod and ends all status reports. */
  remove(): void {
    this.#end('Killed');
    this.#removed.abort();
  }

  #sync(find?: FindObject): void {
    clearTimeout(this.#timer);
    const now = clock.now();
    const { events, wakeAt, needsObjects } = this.#lifecycle.sync(this.#object, now, find);
    if (wakeAt < Infinity) this.#timer = setTimeout(() => this.#sync(), Math.min(wakeAt - now, LONGEST_WAIT_MS));
    for (const event of events) void this.#events.record(this.#object, event, now);
    this.#updateJournal();
    if (needsObjects) this.#lookup ??= this.#syncWithObjects();
    else void this.#report();
  }

  async #syncWithObjects(): Promise<void> {
    const { signal } = this.#removed;
    let find: FindObject | undefined;
    while (!signal.aborted && !(find = await this.#readObjects().catch(() => undefined))) {
      void this.#report();
      await clock.sleep(RETRY_MS, signal);
    }
    this.#lookup = undefined;
    this.#sync(find);
  }

  async #readObjects(): Promise<FindObject> {
    const pathOf = ({ kind, name }: Reference): string =>
      `/api/v1/namespaces/${this.#identity.namespace}/${kind.toLowerCase()}s/${encodeURIComponent(name)}`;
    const found = new Map<string, JsonObject>();
    for (const path of new Set(podReferences(this.#object).map(pathOf))) {
      const { status, body } = await this.#client.request('GET', path);
      if (status === 200 && isObject(body)) found.set(path, body);
      else if (status !== 404) throw new Error(`GET ${path} failed with HTTP ${status}.`);
    }
    return (reference) => found.get(pathOf(reference));
  }

  #end(how: PodOutcome): void {
    clearTimeout(this.#timer);
    this.#lifecycle.end(how, clock.now());
    this.#updateJournal();
  }

  #updateJournal(): void {
    const { hasStarted, outcome } = this.#lifecycle;
    if (hasStarted && !this.#journaled) this.#addToJournal('Started');
    if (outcome && this.running) this.#addToJournal(outcome);
  }

  #addToJournal(event: JournalEntry['event']): void {
    const labels = (objectAt(this.#object, 'metadata', 'labels') ?? {}) as Record<string, string>;
    this.#journaled = event;
    this.#record({ ...this.#identity, labels, event });
  }

  /** Sends status reports one at a time, and retries each until it succeeds or the Pod object is gone. */
  #report(): Promise<void> {
    const { signal } = this.#removed;
    return (this.#reporting = this.#reporting.then(async () => {
      while (!signal.aborted && !(await this.#tryReport().catch(() => false))) await clock.sleep(RETRY_MS, signal);
    }));
  }

  async #tryReport(): Promise<boolean> {
    // Read `#terminating` at the same moment as the status, before any `await`. Otherwise a deletion that starts during
    // the PATCH would delete the Pod before its terminal phase has been reported.
    const terminating = this.#terminating;
    const status = podStatus(this.#lifecycle);
    const patch = JSON.stringify({ metadata: { uid: this.#identity.uid }, status });
    if (patch !== this.#reported) {
      if (!(await this.#send('PATCH', '/status', patch, 'application/strategic-merge-patch+json'))) return false;
      this.#reported = patch;
    }
    if (!terminating) return true;
    this.#deleted ||= await this.#send('DELETE', '', { ...this.#deleteOptions(), gracePeriodSeconds: 0 });
    return this.#deleted;
  }

  async #send(method: string, subresource: string, body: unknown, contentType?: string): Promise<boolean> {
    const { status } = await this.#client.request(method, this.#path + subresource, body, contentType);
    return status < 300 || GONE.includes(status);
  }

  /**
   * Like a real kubelet, send no `propagationPolicy`. Setting that option would override a Foreground or Orphan
   * deletion that is under way.
   */
  #deleteOptions(): JsonObject {
    return { preconditions: { uid: this.#identity.uid } };
  }
}
