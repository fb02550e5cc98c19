import { type ResourceKey, keyOfManifest } from '../api/kubernetes/identity.js';
import { backoff, jitter } from '../runtime/backoff.js';
import type { Clock } from '../runtime/clock.js';
import type { KubeApi, LiveObject, ListQuery } from './api.js';
import { hasStatus } from './errors.js';

export interface InformerOptions<Value> {
  readonly kube: Pick<KubeApi, 'list' | 'watch'>;
  readonly clock: Clock;
  readonly query: ListQuery;
  /** What to keep of an object. Undefined keeps nothing. */
  readonly project: (object: LiveObject) => Value | undefined;
  /** Called once the mirror shows the change. A new list reports everything in it, and everything that it lacks. */
  readonly onChange: (key: ResourceKey, now: Value | undefined, before: Value | undefined) => void;
  /** `failures` counts those in a row. */
  readonly onError: (error: unknown, failures: number) => void;
}

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 15_000;
/** A watch that ends sooner than this counts as failed, so that a proxy that cuts each one is not hammered. */
const SHORTEST_WATCH_MS = 500;
/** A watch that is cut after this long was sound, as behind a load balancer, and ends a run of failures. */
const STEADY_WATCH_MS = 10_000;

/** A local copy of part of a collection, kept up by a list and then a watch. It may lag behind the server. */
export class Informer<Value> {
  /** Resolves when the first list has arrived or failed. */
  readonly started: Promise<void>;
  readonly #stopped = new AbortController();
  #values = new Map<ResourceKey, Value>();
  #following = false;

  constructor(private readonly options: InformerOptions<Value>) {
    this.started = new Promise((resolve) => void this.#run(resolve));
  }

  /** False from a failure until the next complete list. */
  get isSynced(): boolean {
    return this.#following;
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
          if (failures > 1) await this.#pause(failures);
        }
      } catch (error) {
        // Always list again: a server that was restored from a backup would accept our version and stay silent.
        this.#following = false;
        onStarted();
        if (clock.elapsed() - since >= STEADY_WATCH_MS) failures = 0;
        if (!signal.aborted && !hasStatus(error, 410)) onError(error, failures + 1);
        await this.#pause(++failures);
      }
    }
  }

  #pause(failures: number): Promise<void> {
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
    this.#following = true;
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
