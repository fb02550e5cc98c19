import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger, SourcePin } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import type { Source } from '../../api/source/source.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { HeartbeatState } from '../members/members.js';

/** All that a decision depends on. No field is optional, so that `inputsFrom` cannot forget one. */
export interface DecisionInputs {
  readonly source: Source;
  /** Where `source` was read from, and why a newer commit was not. Recorded as they are. */
  readonly pin: SourcePin | undefined;
  readonly refused: Ledger['refused'];
  /** By tree: the sources of the Rollouts' last completed revisions. */
  readonly pastSources: ReadonlyMap<string, Source>;
  readonly interpreter: Interpreter;
  readonly ledger: Ledger;
  readonly reports: ReadonlyMap<string, Report>;
  readonly heartbeatStates: ReadonlyMap<string, HeartbeatState>;
  /** By Secret: the clusters that the hub has had no time to seal it for. Its change waits there, with what uses it. */
  readonly unsealed: ReadonlyMap<ResourceKey, ClusterSet> | undefined;
  /** Milliseconds since 1970. */
  readonly now: number;
  /** `now` has run on without a jump for some minutes. A wait that began later than it is then begun again. */
  readonly isClockSteady: boolean;
  /** The address of the source's repository, which tells how many pushes its host bears. */
  readonly repo: string;
  /** There are no agents: take every Cluster as reporting, with the status written in its file. */
  readonly offline: boolean;
}
