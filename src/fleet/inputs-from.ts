import type { Ledger } from '../api/ledger/ledger.js';
import { emptyLedger } from '../decide/ledger/empty.js';
import { type HeartbeatState, MISSED_HEARTBEATS } from '../decide/members/members.js';
import type { DecisionInputs } from '../decide/model/inputs.js';

/** What a decision needs of all that was read from the fleet's repositories. */
export interface ObservedFleet extends Pick<DecisionInputs, 'repo' | 'reports'> {
  readonly ledger?: Ledger;
  readonly pastSources?: DecisionInputs['pastSources'];
  readonly heartbeats: ReadonlyMap<string, { readonly commit: string; readonly time?: number }>;
}

/** A source that is not in a commit yet has no pin, and takes the ledger's. */
type ChosenSource = Pick<DecisionInputs, 'source' | 'interpreter'> & Partial<Pick<DecisionInputs, 'pin' | 'refused'>>;

/** What only a running hub knows. */
type HubKnowledge = Pick<DecisionInputs, 'ledger' | 'heartbeatStates' | 'isClockSteady'>;

/** The hub, `plan`, `explain`, `approve`, `validate` and `render` all get their inputs here, so that they agree. */
export function inputsFrom(
  fleet: ObservedFleet | 'offline',
  { source, interpreter, pin, refused }: ChosenSource,
  now: number,
  hub?: HubKnowledge,
): DecisionInputs {
  const offline = fleet === 'offline';
  const state: ObservedFleet = offline ? { repo: '', reports: new Map(), heartbeats: new Map() } : fleet;
  const { repo, reports, pastSources = new Map() } = state;
  const {
    ledger,
    heartbeatStates: pulses,
    isClockSteady,
  } = hub ?? {
    ledger: state.ledger ?? emptyLedger(offline ? 'offline' : 'preview'),
    heartbeatStates: estimatePulses(state, now),
    isClockSteady: false,
  };
  return {
    source,
    interpreter,
    pin: pin ?? ledger.source,
    refused,
    pastSources,
    ledger,
    reports,
    heartbeatStates: pulses,
    unsealed: undefined,
    now,
    isClockSteady,
    repo,
    offline,
  };
}

/**
 * Failover goes by how long the hub has watched a silence, which only the hub knows. For a cluster that it has marked
 * silent, the age of the last heartbeat is what a hub that ran throughout would have counted.
 */
function estimatePulses({ ledger, heartbeats }: ObservedFleet, now: number): Map<string, HeartbeatState> {
  const pulses = new Map<string, HeartbeatState>();
  for (const { name, liveness, heartbeatSeconds } of ledger?.members.values() ?? []) {
    if (liveness !== 'Silent') continue;
    const { commit, time = now } = heartbeats.get(name) ?? {};
    const silentForMs = now - time - MISSED_HEARTBEATS * heartbeatSeconds * 1000;
    if (silentForMs > 0) pulses.set(name, { commit, silent: true, late: true, silentForMs });
  }
  return pulses;
}
