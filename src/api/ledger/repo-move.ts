// A cluster that moves to or from the gateway is first offered its new state repository (`RepoMove`), and then switched
// to it (`FormerRepo`). docs/internals/moves.md explains why no Job can start twice on the way.

/** Where a member is going. Until the hub switches it, it is served in full by its old repository. */
export interface RepoMove {
  /** The future `stateRepo`. Absent means the source repository. */
  readonly to?: string;
  /** The address that the agent is told to try. */
  readonly url: string;
  /** The decision that first told the agent. */
  readonly sequence: number;
  readonly since: number;
  /** Other clusters used the old repository. Their credentials for it outlast their own moves. */
  readonly wasShared?: boolean;
  /** The hub itself cannot read the new repository. */
  readonly isUnreadable?: boolean;
}

/** The repository that a member was switched from, until its refs there have been deleted. */
export interface FormerRepo {
  /** The former `stateRepo`. Absent means the source repository. */
  readonly repo?: string;
  /** The decision that switched the member. */
  readonly sequence: number;
  readonly since: number;
  /** The old work branch lists a Job that may still be claimed there, so it must be gone before the new one is made. */
  readonly mustClose?: boolean;
  /**
   * Set if the hub switched without a fresh report from the old repository. The agent has most likely accepted one of these
   * ledger commits: that of its last report, or of a later commit of the old work branch.
   */
  readonly lastAccepted?: readonly string[];
  /** The agent has reported from the new repository. */
  readonly isConfirmed?: boolean;
}

/** What a hub has seen of the repositories that a member goes to, or came from. */
export interface MoveEvidence {
  /** Absent until the hub has tried the repository in `Member.move`. */
  readonly canReadTarget?: boolean;
  readonly areOldRefsGone: boolean;
  /** The ledger commit that the tip of the member's work branch names. */
  readonly published?: string;
  /** Those of the commits before it, back to the last report's. Absent unless the switch may come without a report. */
  readonly unreported?: readonly string[];
  /** An agent that knows no other repository is asking the gateway for its work branch. */
  readonly isAgentWaiting: boolean;
}
