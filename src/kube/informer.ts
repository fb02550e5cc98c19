import { type ResourceKey, keyOfManifest } from '../api/kubernetes/identity.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import type { KubeApi, LiveObject, ListQuery } from './api.js';
import { hasStatus } from './errors.js';

export interface InformerOptions<Value> {
  readonly kube: Pick<KubeApi, 'list' | 'watch'>;
  readonly clock: Clock;
  readonly query: ListQuery;
  /** Reduces an object to the value to cache, which saves memory. Return undefined to leave the object out. */
  readonly project: (object: LiveObject) => Value | undefined;
  /**
   * Called after the cache has been updated. Every relist calls this for each object, changed or not, and for each that
   * is gone.
   */
  readonly onChange: (key: ResourceKey, now: Value | undefined, before: Value | undefined) => void;
  /** `failures` is the number of consecutive failures, including this one. */
  readonly onError: (error: unknown, failures: number) => void;
}

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 15_000;
/**
 * A watch that ends sooner than this counts as a failure, so that we back off from a proxy that closes every watch at
 * once.
 */
const SHORTEST_WATCH_MS = 500;
/** A watch that fails after this long resets the backoff. Load balancers routinely drop healthy connections. */
const HEALTHY_WATCH_MS = 10_000;

/**
 * A cache of a collection, filled by a list and kept current by a watch, as in client-go. The cache may lag behind the
 * server.
 */
export class Informer<Value> {
  /** Resolves when the first list has arrived or failed. */
  readonly started: Promise<void>;
  readonly #stopped = new AbortController();
  #values = new Map<ResourceKey, Value>();
  #isSynced = false;

  constructor(private readonly options: InformerOptions<Value>) {
    this.started = new Promise((resolve) => void this.#run(resolve));
  }

  /** False until the first list completes, and from any failure until the next list completes. */
  get isSynced(): boolean {
    return this.#isSynced;
  }

  get values(): ReadonlyMap<ResourceKey, Value> {
    return this.#values;
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(onStarted: () => void): Promise<void> {
    const { clock, onError } = this.options;
    const { signal } = this.#stopped;
    let failures = 0;
    while (!signal.aborted) {
      let since = Infinity;
      try {
        let version = await this.#list(signal);
        onStarted();
        while (!signal.aborted) {
          since = clock.elapsed();
          version = await this.#watch(version, signal);
          failures = clock.elapsed() - since < SHORTEST_WATCH_MS ? failures + 1 : 0;
          if (failures > 1) await this.#backOff(failures);
        }
      } catch (error) {
        // Relist after any error. A server restored from a backup would accept a watch from our newer resource version
        // and send no events, so the cache would stay out of date.
        this.#isSynced = false;
        onStarted();
        if (clock.elapsed() - since >= HEALTHY_WATCH_MS) failures = 0;
        if (!signal.aborted && !hasStatus(error, 410)) onError(error, failures + 1);
        await this.#backOff(++failures);
      }
    }
  }

  #backOff(failures: number): Promise<void> {
    const { clock } = this.options;
    return clock.sleep(jitter(backoff(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS), clock), this.#stopped.signal);
  }

  async #list(signal: AbortSignal): Promise<string> {
    const { kube, query, project, onChange } = this.options;
    const values = new Map<ResourceKey, Value>();
    let version = '';
    for await (const page of kube.list(query, signal)) {
      version = page.resourceVersion;
      for (const object of page.items) {
        const value = project(object);
        if (value !== undefined) values.set(keyOfManifest(object), value);
      }
    }
    const before = this.#values;
    this.#values = values;
    this.#isSynced = true;
    for (const key of new Set([...before.keys(), ...values.keys()])) onChange(key, values.get(key), before.get(key));
    return version;
  }

  async #watch(from: string, signal: AbortSignal): Promise<string> {
    const { kube, query, project, onChange } = this.options;
    let version = from;
    for await (const { type, object } of kube.watch(query, from, signal)) {
      version = object.metadata.resourceVersion;
      if (type === 'BOOKMARK') continue;
      const key = keyOfManifest(object);
      const before = this.#values.get(key);
      const now = type === 'DELETED' ? undefined : project(object);
      if (now === undefined) this.#values.delete(key);
      else this.#values.set(key, now);
      if (now !== undefined || before !== undefined || type === 'DELETED') onChange(key, now, before);
    }
    return version;
  }
}
