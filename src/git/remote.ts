import type { Network } from '../net/network.js';
import type { SshLocation } from './location.js';
import type { ObjectStore } from './object-store.js';
import type { Oid } from './objects/codec.js';

export interface RefUpdate {
  readonly ref: string;
  /** What the ref must be now. `undefined`: it must not exist. */
  readonly from: Oid | undefined;
  /** `undefined` deletes it. */
  readonly to: Oid | undefined;
}

export interface FetchRequest {
  readonly wants: readonly Oid[];
  /** Commits to send the difference from. Those that the store does not hold whole are ignored. */
  readonly haves: readonly Oid[];
  /** The most that the fetched files may come to. Default: `LIMITS.unpackedBytes`. */
  readonly maxBytes?: number;
}

export interface PushRequest {
  readonly updates: readonly RefUpdate[];
  /** Commits that the remote has, besides each `from`. What their trees hold is not sent. */
  readonly known?: readonly Oid[];
  /**
   * One refused ref refuses them all. A host without atomic pushes, such as Azure Repos, gets them one at a time and in
   * order, until one is refused. So put a ref after those that it vouches for.
   */
  readonly atomic?: boolean;
  /** The caller's polls would have shown a restore from backup, so an atomic push need not list its refs first. */
  readonly isPolled?: boolean;
}

export type PushResult = { readonly ok: true } | { readonly ok: false; readonly reason: string };

/** What a host offers. */
export interface HostFeatures {
  readonly protocolVersion: 0 | 2;
  /** In version 0, the size of the list of all refs, which every poll downloads. */
  readonly listingBytes?: number;
}

/** Every call throws a GitError unless it got a complete answer, or the signal's reason once that aborts. */
export interface Remote {
  /** Without credentials, so safe to log. */
  readonly url: string;
  /** Opens another repository that this one's source names, with the credentials that are meant for it. */
  readonly open?: (url: string) => Remote;
  /** Asks the host. Only a remote that `openRemote` gave has it. */
  features?(signal?: AbortSignal): Promise<HostFeatures>;
  /** The refs that exist, in one request. A name that ends in `/` is a prefix, and any other is exact. */
  listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>>;
  /** Brings each wanted commit and its whole tree into the store, without history. */
  fetch(store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void>;
  /** Compares and swaps each ref. If it throws, the push may or may not have landed: read the refs again. */
  push(store: ObjectStore, request: PushRequest, signal?: AbortSignal): Promise<Map<string, PushResult>>;
}

export interface Login {
  readonly username?: string;
  readonly password: string;
  /** Called when the server answers 401 to it. */
  readonly refused?: () => void;
}

/** Where an ssh connection goes, and what it may use. Keys and known hosts are the texts of their files. */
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
   * Asked before each request, so a token can be replaced without a restart, and again for a repository on the same
   * origin that the server redirects to. A password in the URL wins over it.
   */
  readonly token?: (url: string, signal?: AbortSignal) => Promise<string | Login | undefined>;
  readonly username?: string;
  /** Asked before each request. A different answer makes a new connection. */
  readonly ssh?: (location: SshLocation) => Promise<SshAccess>;
  /** Default: one of its own, without a proxy. */
  readonly network?: Network;
  /** How long nothing may move before a request fails. A slow transfer has no deadline. Default: 60 seconds. */
  readonly stallTimeoutMs?: number;
}

export type TransportOptions = RemoteOptions & Required<Pick<RemoteOptions, 'network' | 'stallTimeoutMs'>>;
