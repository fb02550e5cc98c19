import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger, SourcePin } from '../../api/ledger/ledger.js';
import type { MoveEvidence } from '../../api/ledger/repo-move.js';
import type { Report } from '../../api/protocol/report.js';
import type { Source } from '../../api/source/source.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { HeartbeatState } from '../members/members.js';
import type { ValuesOutlook } from './values-requests.js';

/** Everything that a decision depends on. No field is optional, so that `inputsFrom` cannot forget one. */
export interface DecisionInputs {
  /** The source as it was committed. */
  readonly source: Source;
  /** The commit that `source` was read from. The decision only copies this into the ledger. */
  readonly pin: SourcePin | undefined;
  /**
   * The newest commit of `commitHistory(ledger)` that `pin` contains. It matters only if `pin` is new, which counts as
   * changing everything if this is undefined.
   */
  readonly forkPoint: string | undefined;
  /** Why a newer commit could not be used. The decision only copies this into the ledger. */
  readonly refused: Ledger['refused'];
  /** Earlier sources that the ledger refers to, by git tree id. A cluster may be kept on one of these revisions. */
  readonly pastSources: ReadonlyMap<string, Source>;
  readonly interpreter: Interpreter;
  readonly ledger: Ledger;
  /** Each cluster's latest report, by cluster name. Some may date from an earlier membership of the cluster. */
  readonly reports: ReadonlyMap<string, Report>;
  readonly heartbeatStates: ReadonlyMap<string, HeartbeatState>;
  /** For each cluster that moves to or from the gateway. Only a hub has this, so a preview switches no cluster. */
  readonly moveEvidence: ReadonlyMap<string, MoveEvidence> | undefined;
  /** For each resource, the clusters for which the hub has not had time to seal it. The Sealing gate holds those. */
  readonly unsealed: ReadonlyMap<ResourceKey, ClusterSet> | undefined;
  /** Only a hub has this. Without it, no change waits for a Chart's real values. */
  readonly valuesOutlook: ValuesOutlook | undefined;
  /** Milliseconds since 1970. */
  readonly now: number;
  /** The hub's clock has run for some minutes without a jump, so a long gap since the last decision is real time. */
  readonly isClockSteady: boolean;
  /** The URL of the source repository. Its host determines the default limit on pushes per minute. */
  readonly repo: string;
  /** There are no agents, as in `validate`. Every Cluster counts as reporting, with the status written in its file. */
  readonly offline: boolean;
}
