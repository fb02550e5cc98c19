import { type JsonObject, objectAt, stringAt } from '../base/json.js';
import { systemClock as clock } from '../runtime/clock.js';
import type { ApiClient } from './api-client.js';
import {
  type PodOutcome,
  type PodHistory,
  outcomeOnStop,
  podStatus,
  restartsAlways,
  behaviorOf,
} from './pod-status.js';

export interface JournalEntry {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly event: 'Started' | PodOutcome;
}

const RETRY_MS = 250;
/** A long wait is taken in steps, since Node fires an overlong timer at once. */
const LONGEST_WAIT_MS = 3_600_000;
/** The pod has gone, or another has taken its name. */
const GONE = [404, 409, 422];

export function podPath(namespace: string, name: string): string {
  return `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}`;
}

/** One pod on a simulated node. As on a real one, things happen first and are reported when the API server listens. */
export class SimulatedPod {
  readonly node: string;
  readonly #identity: Pick<JournalEntry, 'namespace' | 'name' | 'uid'>;
  readonly #path: string;
  readonly #client: ApiClient;
  readonly #record: (entry: JournalEntry) => void;
  readonly #removed = new AbortController();
  #object: JsonObject;
  #life: PodHistory = { seenAt: clock.now() };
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
  }

  get running(): boolean {
    return this.#life.startedAt !== undefined && !this.#life.end;
  }

  get #terminating(): boolean {
    return stringAt(this.#object, 'metadata', 'deletionTimestamp') !== undefined;
  }

  /** Takes in the latest version of the Pod. Its annotations may have changed. */
  update(object: JsonObject): void {
    this.#object = object;
    clearTimeout(this.#timer);
    if (this.#terminating) this.#end(this.running ? outcomeOnStop(object) : 'Killed');
    else if (!this.#life.end) this.#followScript();
    void this.#report();
  }

  finish(outcome: PodOutcome): Promise<void> {
    this.#end(outcome);
    return this.#report();
  }

  async evict(): Promise<void> {
    await this.#client.request('DELETE', this.#path, this.#deleteOptions());
  }

  /** The Pod no longer exists. */
  remove(): void {
    this.#end('Killed');
    this.#removed.abort();
  }

  #followScript(): void {
    const { behavior, afterMs } = behaviorOf(this.#object);
    if (behavior === 'pending') return;
    const startedAt = this.#life.startedAt ?? clock.now();
    if (!this.running) {
      this.#life = { ...this.#life, startedAt };
      this.#note('Started');
    }
    if (behavior !== 'succeed' && behavior !== 'fail') return;
    const leftMs = startedAt + afterMs - clock.now();
    if (leftMs > 0) this.#timer = setTimeout(() => this.update(this.#object), Math.min(leftMs, LONGEST_WAIT_MS));
    else this.#end(behavior === 'succeed' ? 'Succeeded' : 'Failed', restartsAlways(this.#object));
  }

  /** The first ending counts. A later one only takes the pod out of its crash loop. */
  #end(how: PodOutcome, crashLoop = false): void {
    clearTimeout(this.#timer);
    if (this.running) this.#note(how);
    this.#life = { ...this.#life, end: { how, at: clock.now(), ...this.#life.end, crashLoop } };
  }

  #note(event: JournalEntry['event']): void {
    const labels = (objectAt(this.#object, 'metadata', 'labels') ?? {}) as Record<string, string>;
    this.#record({ ...this.#identity, labels, event });
  }

  /** Reports go one at a time, and each is repeated until it gets through or the Pod has gone. */
  #report(): Promise<void> {
    const { signal } = this.#removed;
    return (this.#reporting = this.#reporting.then(async () => {
      while (!signal.aborted && !(await this.#tryReport().catch(() => false))) await clock.sleep(RETRY_MS, signal);
    }));
  }

  async #tryReport(): Promise<boolean> {
    // Read with the status, so that the deletion never overtakes the terminal phase.
    const terminating = this.#terminating;
    const status = podStatus(this.#object, this.#life);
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

  /** No `propagationPolicy`, as from a real kubelet: one would undo a foreground or orphaning deletion under way. */
  #deleteOptions(): JsonObject {
    return { preconditions: { uid: this.#identity.uid } };
  }
}
