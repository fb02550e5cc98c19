// How an agent uses a gateway, without a transport. Fetches and status pushes go through `Remote`, as for any git host.
import type { ClusterTips } from '../../gateway/service.js';
import type { Remote } from '../../git/remote.js';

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

/** An agent's state repository. A gateway has only the cluster's work and status branches, and no heartbeat ref. */
export interface AgentRemote extends Remote {
  /**
   * Set while the repository is known to be a gateway, which may take a first request. The agent reads this at each use,
   * so it may change while the agent runs.
   */
  readonly gateway?: GatewayLink;
}

/** The `cause` of a GitError, if the gateway or a proxy has said when to try again. */
export class RetryAfter extends Error {
  constructor(readonly ms: number) {
    super(`The server asks to wait ${Math.ceil(ms / 1000)} s.`);
  }
}
