import type { Remote } from '../git/remote.js';
import type { KubeApi } from '../kube/api.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import type { Trigger } from '../runtime/trigger.js';
import type { CommitKeys } from '../state/trust.js';
import type { LocalState } from './desired/local-state.js';
import type { RepoTracking } from './move/repo-record.js';
import type { AgentEvent } from './report/events.js';

export interface LeaseTiming {
  /** A standby takes over a Lease that it has seen unchanged for this long. */
  readonly durationSeconds: number;
  readonly renewMs: number;
}

export const DEFAULT_LEASE_TIMING: LeaseTiming = { durationSeconds: 15, renewMs: 2000 };

/** The agent's settings, and all its access to the outside. Tests and the simulation pass fakes here. */
export interface AgentOptions {
  readonly kube: KubeApi;
  readonly remote: Remote;
  /** The Agent sets this, and changes `remote` when its cluster moves to or from the gateway. */
  readonly repos?: RepoTracking;
  /** Says so while `remote` works only with a credential that a restart would lose. The agent is then not ready. */
  readonly credentialProblem?: () => string | undefined;
  readonly clock: Clock;
  readonly logger: Logger;
  /** The cluster's name in the fleet. */
  readonly cluster: string;
  /** The namespace of the agent's Lease and ConfigMaps. */
  readonly namespace: string;
  /** The time between two polls of the git remote. */
  readonly intervalMs: number;
  /** Fired by the push webhook, to poll at once instead of after `intervalMs`. */
  readonly pollTrigger?: Trigger;
  /** Saves the last accepted work commit. Without it, a restarted agent enforces nothing until it reaches git. */
  readonly localState?: LocalState;
  /** The id of a fleet that may take this cluster over from the fleet that manages it now. */
  readonly adoptFleet?: string;
  /** The agent's signing key, and the hub's public keys that work commits must be signed with. */
  readonly keys?: CommitKeys;
  /** The file with the age keys that open sealed Works. */
  readonly ageKeyFile?: string;
  /** Called for each write, removal and new failure. It must neither block nor throw. */
  readonly onEvent?: (event: AgentEvent) => void;
  readonly lease?: LeaseTiming;
  /** How long `--once` waits, without progress, for a new kind to be served or for a deletion to finish. */
  readonly settleTimeoutMs?: number;
}
