import { formatDiagnostic } from '../../api/diagnostics.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { FleetState, PinnedSource } from '../../fleet/fleet-state.js';
import { HEARTBEAT_REFS } from '../../state/refs.js';
import { FleetStatus } from '../fleet-status.js';
import { heartbeatTimes } from './heartbeat-times.js';
import { gatewayReadFailures, readFailuresOf } from './read-failures.js';

export interface LiveFleet extends PinnedSource {
  readonly fleet: FleetStatus;
  /** When each cluster was last known to be alive: see `heartbeatTimes`. */
  readonly heartbeats: ReadonlyMap<string, number>;
  readonly state: FleetState;
}

/**
 * Reads the ledger, the clusters' reports, and the source commit that the hub last decided from. Needs only read access
 * to the repository.
 */
export async function readFleet(reader: FleetReader, signal?: AbortSignal): Promise<LiveFleet> {
  const state = await reader.read([HEARTBEAT_REFS], signal);
  const { ledger, ledgerError, reports } = state;
  if (ledgerError) throw new Error(`The ledger cannot be read: ${ledgerError.message}`);
  if (!ledger?.source) throw new Error(`${reader.remote.url} has no ledger yet. Push a source and run "gitmada hub".`);
  const { pinned, diagnostics } = await reader.source(ledger.source);
  if (!pinned) {
    const why = diagnostics
      .filter(({ severity }) => severity === 'error')
      .slice(0, 3)
      .map(formatDiagnostic);
    const guess = diagnostics.some(({ transient }) => transient)
      ? ''
      : ' If the hub runs a newer version, upgrade this one.';
    throw new Error(`This gitmada cannot read the source that the hub uses.${guess}\n${why.join('\n')}`);
  }
  const failures = new Map([...readFailuresOf(state), ...gatewayReadFailures(ledger, reader.stateBranch)]);
  return {
    ...pinned,
    interpreter: pinned.interpreter.at(Date.now()),
    fleet: new FleetStatus(ledger, reports, failures),
    heartbeats: heartbeatTimes(state, reader.store),
    state,
  };
}
