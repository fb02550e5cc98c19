import type { Manifest, ObjectMeta } from '../api/kubernetes/identity.js';
import type { JsonObject } from '../base/json.js';

/** How many requests a caller keeps in flight. Beyond this, even an API server on loopback answers no faster. */
export const MAX_CONCURRENT_REQUESTS = 16;

/** Enough to build the URL of a kind. */
export interface ResourceType {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

export interface ObjectAddress {
  readonly type: ResourceType;
  readonly namespace?: string;
  readonly name: string;
  readonly subresource?: 'status';
}

export interface ListQuery {
  readonly type: ResourceType;
  /** Absent means all. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  /** For a list: the resource version to read at, in place of the latest. */
  readonly at?: string;
  /** For a list: the items need have nothing but their metadata. */
  readonly metadataOnly?: boolean;
}

export interface LiveMeta extends ObjectMeta {
  uid: string;
  resourceVersion: string;
  generation?: number;
  deletionTimestamp?: string;
  finalizers?: string[];
}

/** An object as the API server holds it. */
export interface LiveObject extends Manifest {
  metadata: LiveMeta;
}

export interface ListPage {
  readonly items: readonly LiveObject[];
  readonly resourceVersion: string;
}

/** A `BOOKMARK` carries only `metadata.resourceVersion`. */
export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: LiveObject;
}

export interface DiscoveryResult {
  /** Within a group, the preferred version comes first. */
  readonly types: readonly ResourceType[];
  /** API versions that are registered but did not answer. */
  readonly unavailable: readonly string[];
}

export const CASCADES = ['Background', 'Foreground', 'Orphan'] as const;
export type Cascade = (typeof CASCADES)[number];

/** There is no way to delete without naming the object's UID and what becomes of its dependents. */
export interface DeleteOptions {
  readonly uid: string;
  readonly propagationPolicy: Cascade;
  readonly resourceVersion?: string;
}

export interface WriteOptions {
  readonly fieldManager: string;
  readonly dryRun?: boolean;
}

/** All that gitmada asks of a cluster. Each call throws a KubeError, or the signal's reason once that aborts. */
export interface KubeApi {
  version(signal?: AbortSignal): Promise<string>;
  /** Who the server takes us for, or undefined if it cannot say. */
  username(signal?: AbortSignal): Promise<string | undefined>;
  discover(signal?: AbortSignal): Promise<DiscoveryResult>;
  /** A fresh read. Undefined only if the server says that this object is absent: an unserved kind throws. */
  get(address: ObjectAddress, signal?: AbortSignal): Promise<LiveObject | undefined>;
  /** One consistent list, a page at a time. There is at least one page. */
  list(query: ListQuery, signal?: AbortSignal): AsyncIterable<ListPage>;
  /** Changes after `resourceVersion`, until the server ends the stream. Throws with status 410 if that is too old. */
  watch(query: ListQuery, resourceVersion: string, signal?: AbortSignal): AsyncIterable<WatchEvent>;
  create(address: ObjectAddress, manifest: Manifest, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** Server-side apply, taking fields from other managers where they differ. */
  apply(address: ObjectAddress, manifest: Manifest, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** A JSON merge patch. With `metadata.resourceVersion` it is a compare-and-swap. */
  patch(address: ObjectAddress, patch: JsonObject, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** Succeeds if the object is already absent. It may outlive the call. */
  delete(address: ObjectAddress, deletion: DeleteOptions, signal?: AbortSignal): Promise<void>;
}
