// What a gateway offers an agent besides git's requests, without a transport.
import type { Oid } from './objects/codec.js';

/** The tips of one cluster's work and status branches. */
export interface ClusterTips {
  readonly work?: Oid;
  readonly status?: Oid;
}

export interface GatewayPoll {
  /** The tips in the last answer. The gateway answers at once if its own are different. */
  readonly known: ClusterTips;
  /** Otherwise it answers when they change, or after this long. A whole number of seconds, which may be zero. */
  readonly holdMs: number;
  /**
   * Counted when the poll arrives. `hasCurrentReport` says that `known.status` holds the agent's latest report, so the
   * gateway passes it on only if that is its status tip.
   */
  readonly heartbeat?: { readonly hasCurrentReport: boolean };
}

export interface GatewayLink {
  /**
   * One long poll, with no retry and no deadline of its own. Several may be in flight. Throws a GitError, or the signal's
   * reason.
   */
  poll(request: GatewayPoll, signal: AbortSignal): Promise<ClusterTips>;
}
