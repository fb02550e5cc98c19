import type { Ledger } from '../api/ledger/ledger.js';
import { emptyLedger } from '../decide/ledger/empty.js';
import { type HeartbeatState, MISSED_HEARTBEATS } from '../decide/members/members.js';
import type { DecisionInputs } from '../decide/model/inputs.js';

/** The parts of a FleetState that a decision needs. */
export interface ObservedFleet extends Pick<DecisionInputs, 'repo' | 'reports'> {
  readonly ledger?: Ledger;
  readonly pastSources?: DecisionInputs['pastSources'];
  readonly heartbeats: ReadonlyMap<string, { readonly commit: string; readonly time?: number }>;
}

/**
 * The source to decide from. `pin` names its commit and tree. A source read from a working directory has no commit, so
 * the ledger's `pin` is kept.
 */
type ChosenSource = Pick<DecisionInputs, 'source' | 'interpreter'> &
  Partial<Pick<DecisionInputs, 'pin' | 'refused' | 'pastSources'>>;

/** The inputs that only a running hub has. Other callers get estimates. */
type HubOnlyInputs = Pick<DecisionInputs, 'ledger' | 'heartbeatStates' | 'isClockSteady' | 'forkPoint'> &
  Partial<Pick<DecisionInputs, 'moveEvidence'>>;

/**
 * Builds the inputs of `decide`. The hub and the commands `plan`, `explain`, `approve`, `validate` and `render` all use
 * this, so that a preview matches what the hub would decide.
 */
export function inputsFrom(
  fleet: ObservedFleet | 'offline',
  { source, interpreter, pin, refused, pastSources }: ChosenSource,
  now: number,
  hub?: HubOnlyInputs,
): DecisionInputs {
  const offline = fleet === 'offline';
  const state: ObservedFleet = offline ? { repo: '', reports: new Map(), heartbeats: new Map() } : fleet;
  const { repo, reports } = state;
  const { ledger, heartbeatStates, isClockSteady, forkPoint } = hub ?? {
    ledger: state.ledger ?? emptyLedger(offline ? 'offline' : 'preview'),
    heartbeatStates: estimateHeartbeatStates(state, now),
    isClockSteady: false,
    forkPoint: undefined,
  };
  return {
    source,
    interpreter,
    pin: pin ?? ledger.source,
    forkPoint,
    refused,
    pastSources: pastSources ?? state.pastSources ?? new Map(),
    ledger,
    reports,
    heartbeatStates,
    moveEvidence: hub?.moveEvidence,
    unsealed: undefined,
    valuesOutlook: undefined,
    now,
    isClockSteady,
    repo,
    offline,
  };
}

/**
 * Failover depends on how long the hub has watched a cluster be silent, which is not stored in git. For each cluster
 * that the ledger marks Silent, this estimates that time from the age of the last heartbeat or, for a cluster of the
 * gateway, from when it was marked.
 */
function estimateHeartbeatStates({ ledger, heartbeats }: ObservedFleet, now: number): Map<string, HeartbeatState> {
  const states = new Map<string, HeartbeatState>();
  for (const { name, liveness, heartbeatSeconds, silentSince } of ledger?.members.values() ?? []) {
    if (liveness !== 'Silent') continue;
    const { commit, time = now } = heartbeats.get(name) ?? {};
    const silentForMs = now - (silentSince ?? time + MISSED_HEARTBEATS * heartbeatSeconds * 1000);
    if (silentForMs > 0) states.set(name, { commit, silent: true, late: true, silentForMs });
  }
  return states;
}
