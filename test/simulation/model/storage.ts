import { type ResourceKey, groupKindOf, keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../src/kube/api.js';

export interface StorageSnapshot {
  readonly objects: readonly LiveObject[];
  readonly revision: number;
}

export interface Change {
  readonly revision: number;
  readonly key: ResourceKey;
  readonly before: LiveObject | undefined;
  readonly after: LiveObject | undefined;
}

/** An open watch. `wake` is set while it waits. */
export interface Watcher {
  readonly groupKind: string;
  readonly queue: Change[];
  end?: 'Closed' | 'Broken';
  wake?: () => void;
}

const NONE: ReadonlyMap<ResourceKey, LiveObject> = new Map();

/** What etcd does: objects, one revision counter, and a log of changes. */
export class Storage {
  revision = 1;
  /** The number of changes so far. Unlike the revision, it does not go back after a restore. */
  changes = 0;
  /** The log holds every change after this revision. */
  compactedAt = 1;
  readonly watchers = new Set<Watcher>();
  readonly #objects = new Map<ResourceKey, LiveObject>();
  readonly #byKind = new Map<string, Map<ResourceKey, LiveObject>>();
  #log: Change[] = [];

  get(key: ResourceKey): LiveObject | undefined {
    return this.#objects.get(key);
  }

  all(): LiveObject[] {
    return [...this.#objects.values()];
  }

  ofKind(groupKind: string): ReadonlyMap<ResourceKey, LiveObject> {
    return this.#byKind.get(groupKind) ?? NONE;
  }

  /** Stores an object under the next revision, or removes the one at `key`. */
  put(key: ResourceKey, object: LiveObject | undefined): LiveObject | undefined {
    const before = this.#objects.get(key);
    const revision = ++this.revision;
    const after = object && { ...object, metadata: { ...object.metadata, resourceVersion: String(revision) } };
    const groupKind = groupKindOf((after ?? before)!);
    this.#set(groupKind, key, after);
    const change = { revision, key, before, after };
    this.#log.push(change);
    for (const watcher of this.watchers) {
      if (watcher.groupKind !== groupKind) continue;
      watcher.queue.push(change);
      watcher.wake?.();
    }
    return after;
  }

  changesAfter(revision: number, groupKind: string): Change[] {
    const later = this.#log.slice(revision - this.compactedAt);
    return later.filter(({ before, after }) => groupKindOf((after ?? before)!) === groupKind);
  }

  ofKindAt(groupKind: string, revision: number): ReadonlyMap<ResourceKey, LiveObject> {
    const objects = new Map(this.ofKind(groupKind));
    for (const { key, before } of this.changesAfter(revision, groupKind).reverse()) {
      if (before) objects.set(key, before);
      else objects.delete(key);
    }
    return objects;
  }

  compact(): void {
    this.#log = [];
    this.compactedAt = this.revision;
  }

  endWatches(end: Watcher['end'] = 'Closed', groupKind?: string): void {
    for (const watcher of this.watchers) {
      if (groupKind !== undefined && watcher.groupKind !== groupKind) continue;
      this.watchers.delete(watcher);
      watcher.end = end;
      watcher.wake?.();
    }
  }

  snapshot(): StorageSnapshot {
    return { objects: this.all(), revision: this.revision };
  }

  restore({ objects, revision }: StorageSnapshot): void {
    this.endWatches('Broken');
    this.#objects.clear();
    this.#byKind.clear();
    for (const object of objects) this.#set(groupKindOf(object), keyOfManifest(object), object);
    this.revision = revision;
    this.changes++;
    this.compact();
  }

  #set(groupKind: string, key: ResourceKey, object: LiveObject | undefined): void {
    this.changes++;
    if (!this.#byKind.has(groupKind)) this.#byKind.set(groupKind, new Map());
    for (const index of [this.#objects, this.#byKind.get(groupKind)!]) {
      if (object) index.set(key, object);
      else index.delete(key);
    }
  }
}
