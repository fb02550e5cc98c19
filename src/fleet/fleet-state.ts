import type { Ledger, SourcePin } from '../api/ledger/ledger.js';
import type { Report } from '../api/protocol/report.js';
import type { Source } from '../api/source/source.js';
import type { Oid } from '../git/objects/codec.js';
import type { Interpreter } from '../kinds/interpreter.js';
import type { StateError } from '../state/format.js';
import type { StateStamp } from '../state/state-branch.js';
import type { ObservedHeartbeat } from './report-verifier.js';

/** The result of one read of the fleet's repositories: the refs, and their parsed contents. */
export interface FleetState {
  /** The URL of the source repository. */
  readonly repo: string;
  /** A cluster on the gateway has a work and a status ref here like any other, although the git host has neither. */
  readonly refs: ReadonlyMap<string, Oid>;
  /** The git host was not asked. Only the gateway's reports, and this hub's own pushes, are newer than the last read. */
  readonly isReused?: boolean;
  /** The trailers of `gitmada/state`, which are the gateway's last sign of life. Absent unless a trusted hub wrote it. */
  readonly gatewayStamp?: StateStamp;
  /** Absent before the hub's first decision, and when the ledger cannot be read (see `ledgerError`). */
  readonly ledger?: Ledger;
  readonly ledgerError?: StateError;
  /** By tree id: the source of each Rollout's last completed revision. A source that no longer loads is left out. */
  readonly pastSources?: ReadonlyMap<string, Source>;
  /**
   * Each cluster's report. An agent reports a sealed Secret by the id of its encrypted Work. Those ids are already
   * translated to the ids of the unencrypted Works, so that they can be compared with the ledger's bindings.
   */
  readonly reports: ReadonlyMap<string, Report>;
  /** By cluster: why the status branch could not be read. Such a cluster counts as having no report. */
  readonly unreadable: ReadonlyMap<string, string>;
  readonly heartbeats: ReadonlyMap<string, ObservedHeartbeat>;
  /**
   * By cluster: which of its refs has gone back to an older commit, possibly in a replay attack. `reports` and
   * `heartbeats` still hold the newest values seen.
   */
  readonly replayed?: ReadonlyMap<string, 'heartbeat' | 'status'>;
  /** By cluster: why the state repository could not be read. `refs` keeps the last tips seen for such a cluster. */
  readonly outages: ReadonlyMap<string, string>;
}

/** A loaded source, with the commit and tree that it was loaded from. */
export interface PinnedSource {
  readonly source: Source;
  readonly interpreter: Interpreter;
  readonly pin: SourcePin;
  /** The fleet's `pastSources`, rendered for this source's clusters. Absent if the source is as the ledger stores it. */
  readonly pastSources?: ReadonlyMap<string, Source>;
}

/** The fleet after the hub's last step, for metrics, commit statuses and notifications. */
export interface HubView extends Pick<FleetState, 'ledger' | 'reports' | 'unreadable' | 'outages'> {
  /** The tip of the source branch. */
  readonly tip?: Oid;
  /** The source commit that the fleet was on when this hub process started. */
  readonly inherited?: Oid;
  /** The source that `ledger` was decided from. */
  readonly source?: Source;
}
