import type { PublicKey } from '../crypto/ssh-keys.js';
import type { ClusterTips } from '../git/gateway-link.js';
import type { ObjectStore } from '../git/object-store.js';
import type { GitObject, Oid } from '../git/objects/codec.js';
import type { PushResult } from '../git/remote.js';

export interface Heartbeat {
  /** Whether the agent believes its latest report to be at `tipsOf(cluster).status`. */
  readonly hasCurrentReport: boolean;
  /** Where the agent says that it reached the gateway. */
  readonly url?: string;
}

/** An agent's push to its status branch. Its size, its file names and the origin of its objects have been checked. */
export interface StatusPush {
  readonly from: Oid | undefined;
  readonly to: Oid;
  /** The commit `to`, and every tree and file under it. */
  readonly objects: ReadonlyMap<Oid, GitObject>;
}

/**
 * The state repository that the hub serves, without a transport. The HTTP server calls it for clusters that have signed
 * in, and the simulation calls it directly.
 */
export interface GatewayService {
  /** False until the state has been read from the git host. No other member may be used until then. */
  readonly isReady: boolean;
  /** Holds every cluster's objects, so a caller must give out only those under `commitsOf`. */
  readonly store: ObjectStore;
  /** The keys that may sign in for a cluster now. Undefined if the gateway does not serve it, or it lists no key. */
  keysOf(cluster: string): readonly PublicKey[] | undefined;
  tipsOf(cluster: string): ClusterTips;
  /** The commits that a cluster may fetch: its tips, and its earlier work commits. */
  commitsOf(cluster: string): readonly Oid[];
  /** Calls `listener` whenever the cluster's tips or keys may have changed, until the returned function is called. */
  watch(cluster: string, listener: () => void): () => void;
  heartbeat(cluster: string, heartbeat: Heartbeat): void;
  /**
   * Moves the status branch by compare-and-swap. A report that changes a Job's claim or outcome is visible to nobody,
   * and is not answered, until it has landed on the git host. If this throws, the report may still land.
   */
  pushStatus(cluster: string, push: StatusPush, signal: AbortSignal): Promise<PushResult>;
}
