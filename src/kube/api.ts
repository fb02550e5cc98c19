import type { Manifest, ObjectMeta } from '../api/kubernetes/identity.js';
import type { JsonObject } from '../base/json.js';

/** How many requests a caller keeps in flight. Beyond this, even an API server on loopback answers no faster. */
export const MAX_CONCURRENT_REQUESTS = 16;

/** The fields needed to build the URL of a kind. */
export interface ResourceType {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Whether the kind has a status subresource. Only discovery sets this. */
  readonly hasStatus?: boolean;
}

export interface ObjectAddress {
  readonly type: ResourceType;
  readonly namespace?: string;
  readonly name: string;
  readonly subresource?: 'status';
}

export interface ListQuery {
  readonly type: ResourceType;
  /** Undefined means all namespaces. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  /** Lists only. */
  readonly fieldSelector?: string;
  /** Lists only. Reads at exactly this resource version instead of the latest. */
  readonly at?: string;
  /** Lists only. Asks the server to send just the metadata of each item. */
  readonly metadataOnly?: boolean;
}

export interface LiveMeta extends ObjectMeta {
  uid: string;
  resourceVersion: string;
  generation?: number;
  deletionTimestamp?: string;
  finalizers?: string[];
}

/** An object as read from the API server. */
export interface LiveObject extends Manifest {
  metadata: LiveMeta;
}

export interface ListPage {
  readonly items: readonly LiveObject[];
  readonly resourceVersion: string;
  /** Another page follows. */
  readonly hasMore?: boolean;
}

/** A `BOOKMARK` carries only `metadata.resourceVersion`. */
export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: LiveObject;
}

export interface DiscoveryResult {
  /** Within an API group, the server's preferred version comes first. */
  readonly types: readonly ResourceType[];
  /** API versions that are registered but did not respond, as when an aggregated API server is down. */
  readonly unavailable: readonly string[];
}

export const CASCADES = ['Background', 'Foreground', 'Orphan'] as const;
export type Cascade = (typeof CASCADES)[number];

/**
 * The UID and the propagation policy are required, so that no caller can delete a recreated object of the same name, or
 * leave its dependents to the server's default.
 */
export interface DeleteOptions extends Pick<WriteOptions, 'beforeRetry'> {
  readonly uid: string;
  readonly propagationPolicy: Cascade;
  readonly resourceVersion?: string;
}

export interface WriteOptions {
  readonly fieldManager: string;
  readonly dryRun?: boolean;
  /** Runs before the request is sent again, as after a 429. Throwing cancels the write. */
  readonly beforeRetry?: () => void;
}

/**
 * The Kubernetes API calls that gitmada makes. Each throws a KubeError, or the signal's reason if the signal aborts.
 */
export interface KubeApi {
  /** Whether the server has just turned a request away because it is busy. The client sends that request again. */
  readonly isThrottled?: () => boolean;
  version(signal?: AbortSignal): Promise<string>;
  /** The user that the server authenticates us as. Undefined if neither the server nor our token tells. */
  username(signal?: AbortSignal): Promise<string | undefined>;
  discover(signal?: AbortSignal): Promise<DiscoveryResult>;
  /**
   * An uncached read. Returns undefined only if the server says that this object does not exist. Throws if the kind is
   * not served.
   */
  get(address: ObjectAddress, signal?: AbortSignal): Promise<LiveObject | undefined>;
  /** One consistent list, page by page. Yields at least one page. */
  list(query: ListQuery, signal?: AbortSignal): AsyncIterable<ListPage>;
  /**
   * Yields the changes after `resourceVersion` until the server ends the stream. Throws status 410 if that version is
   * too old.
   */
  watch(query: ListQuery, resourceVersion: string, signal?: AbortSignal): AsyncIterable<WatchEvent>;
  create(address: ObjectAddress, manifest: Manifest, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** Server-side apply with `force`, which takes over conflicting fields from other managers. */
  apply(address: ObjectAddress, manifest: Manifest, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** A JSON merge patch. Include `metadata.resourceVersion` to make the patch a compare-and-swap. */
  patch(address: ObjectAddress, patch: JsonObject, options: WriteOptions, signal?: AbortSignal): Promise<LiveObject>;
  /** Succeeds if the object is already gone. Finalizers may keep the object alive after this returns. */
  delete(address: ObjectAddress, deletion: DeleteOptions, signal?: AbortSignal): Promise<void>;
}
