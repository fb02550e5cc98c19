import type { Remote } from '../git/remote.js';
import type { KubeApi } from '../kube/api.js';
import type { Clock } from '../runtime/clock.js';
import type { Logger } from '../runtime/logger.js';
import type { Trigger } from '../runtime/trigger.js';
import type { CommitKeys } from '../state/trust.js';
import type { LocalState } from './desired/local-state.js';
import type { HandlerFor } from './handlers/handler.js';
import type { LeaseTiming } from './leader/lease.js';
import type { AgentEvent } from './report/events.js';

/** The agent reaches the world through these alone. */
export interface AgentOptions {
  readonly kube: KubeApi;
  readonly remote: Remote;
  readonly clock: Clock;
  readonly logger: Logger;
  /** The cluster's name in the fleet. */
  readonly cluster: string;
  /** Holds the Lease, the accepted stamp and the inventory. */
  readonly namespace: string;
  /** Between polls of the remote. */
  readonly intervalMs: number;
  /** Brings the next poll forward. */
  readonly alarm?: Trigger;
  /** Without it, a restart needs the network. */
  readonly localState?: LocalState;
  /** The id of a fleet that may take this cluster over. */
  readonly adoptFleet?: string;
  /** Its own signing key, and the hub's keys that it pins. */
  readonly keys?: CommitKeys;
  /** Hears of all that the agent does. It must neither block nor throw. */
  readonly onEvent?: (event: AgentEvent) => void;
  readonly handlerFor?: HandlerFor;
  readonly lease?: LeaseTiming;
  /** How long a single run waits, without progress, for a new kind or a deletion. */
  readonly patienceMs?: number;
}
