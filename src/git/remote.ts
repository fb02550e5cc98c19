import type { Network } from '../net/network.js';
import type { ChartAccess } from '../runtime/chart-access.js';
import type { GatewayLink } from './gateway-link.js';
import type { SshLocation } from './location.js';
import type { ObjectStore } from './object-store.js';
import type { Oid } from './objects/codec.js';

export interface RefUpdate {
  readonly ref: string;
  /** The ref's expected current value. Undefined means that the ref must not exist. */
  readonly from: Oid | undefined;
  /** The ref's new value. Undefined deletes the ref. */
  readonly to: Oid | undefined;
}

export interface FetchRequest {
  readonly wants: readonly Oid[];
  /**
   * Commits that we already have, so that the server sends only the difference. Any that are incomplete in the store
   * are ignored.
   */
  readonly haves: readonly Oid[];
  /** The limit on the total unpacked size. Default: `LIMITS.unpackedBytes`. */
  readonly maxBytes?: number;
}

export interface PushRequest {
  readonly updates: readonly RefUpdate[];
  /**
   * Commits that the remote is known to have, besides each update's `from`. Their trees and files are left out of the
   * push.
   */
  readonly known?: readonly Oid[];
  /**
   * If one ref is refused, all are. On a host without atomic pushes, such as Azure Repos, the refs are pushed in order
   * until one is refused. So list a ref after those that it depends on: a heartbeat after its report.
   */
  readonly atomic?: boolean;
  /** With `atomic`: on a host without atomic pushes, send nothing, and refuse every ref with NO_ATOMIC_PUSHES. */
  readonly isAtomicOnly?: boolean;
  /**
   * Set if the caller has just listed these refs, and so would have noticed a restore from backup. An atomic push
   * normally lists its refs first to detect such a restore, and then skips that request.
   */
  readonly isPolled?: boolean;
  /** Awaited before each further push, if this one has to be split or sent again. */
  readonly beforeNextPush?: () => Promise<void>;
}

export const NO_ATOMIC_PUSHES = 'the host has no atomic pushes';

export type PushResult = { readonly ok: true } | { readonly ok: false; readonly reason: string };

/** The refusal of an update that expected another value than `tip`. */
export function stale(tip: Oid | undefined): PushResult {
  return { ok: false, reason: `stale: the ref is ${tip ? `at ${tip}` : 'gone'}` };
}

/** The protocol features of a git host. */
export interface HostFeatures {
  readonly protocolVersion: 0 | 2;
  /** Only for version 0: the size of the list of all refs, which every poll has to download. */
  readonly listingBytes?: number;
}

/**
 * A git repository. Every call throws a GitError unless it gets a complete response, or the signal's reason if the
 * signal aborts.
 */
export interface Remote {
  /** The URL without credentials, so it is safe to log. */
  readonly url: string;
  /**
   * Opens another repository that the source names, such as a state repository, with the credentials configured for
   * that URL.
   */
  readonly open?: (url: string) => Remote;
  /** The credentials for the chart repositories that the source names. */
  readonly chartAccess?: ChartAccess;
  /**
   * Only for an agent: set once the repository is known to be a gateway, which takes a first request. So read it at each
   * use. A gateway has only the cluster's work and status branches, and no heartbeat ref.
   */
  readonly gateway?: GatewayLink;
  /** Queries the host's protocol features. Only remotes from `openRemote` have this method. */
  features?(signal?: AbortSignal): Promise<HostFeatures>;
  /** Lists refs in one request. A name that ends in `/` matches as a prefix, and any other name matches exactly. */
  listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>>;
  /** Fetches each wanted commit and all its files into the store, without its history. */
  fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void>;
  /**
   * Updates each ref with a compare-and-swap. If this throws, the push may or may not have happened, so read the refs
   * again.
   */
  push(store: ObjectStore, request: PushRequest, signal?: AbortSignal): Promise<Map<string, PushResult>>;
}

export interface Login {
  readonly username?: string;
  readonly password: string;
  /** Called when the server rejects this login with a 401. */
  readonly refused?: () => void;
}

/** The address and credentials for an ssh connection. `keys` and `knownHosts` are file contents, not paths. */
export interface SshAccess {
  readonly host: string;
  readonly port: number;
  readonly username: string;
  readonly keys: readonly string[];
  readonly agentSocket?: string;
  readonly knownHosts: string;
}

export interface RemoteOptions {
  /**
   * Called before each request, so that the token can be rotated without a restart. After a redirect within the same
   * origin, called again with the new URL. A password in the URL takes precedence.
   */
  readonly token?: (url: string, signal?: AbortSignal) => Promise<string | Login | undefined>;
  readonly username?: string;
  /** Called with the `WWW-Authenticate` header of each 401. */
  readonly onUnauthorized?: (header: string | undefined) => void;
  /** Called before each request. If the result has changed, a new connection is opened. */
  readonly ssh?: (location: SshLocation) => Promise<SshAccess>;
  /** Default: a separate Network with no proxy. */
  readonly network?: Network;
  /** A request fails if no bytes move for this long. A slow transfer has no overall deadline. Default: 60 seconds. */
  readonly stallTimeoutMs?: number;
}

export type TransportOptions = RemoteOptions & Required<Pick<RemoteOptions, 'network' | 'stallTimeoutMs'>>;
