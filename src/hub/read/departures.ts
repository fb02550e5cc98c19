// A member's refs are removed after the ledger has dropped it. A crash in between must not lose the way to them.
import type { FormerMember, Ledger } from '../../api/ledger/ledger.js';
import { sameJson } from '../../base/json.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { clusterOfRef, heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import type { WorkTip } from './consistency.js';

/** A repository that has not answered for this long has probably gone with its cluster. */
const PATIENCE_MS = 86_400_000;
/** Until then, a listing without its refs may come from a replica that lags. */
const DOUBT_MS = 15 * 60_000;

/** What a hub has read, less what it must leave alone. */
export interface ManagedFleet {
  readonly state: FleetState;
  readonly tips: ReadonlyMap<string, WorkTip>;
  /** Former members whose state repository cannot be read. */
  readonly unreachable: ReadonlySet<string>;
}

/** It is no matter for this fleet that a former member's repository is down, or has been taken along to another fleet. */
export function withoutDeparted(state: FleetState, tips: ReadonlyMap<string, WorkTip>): ManagedFleet {
  const { departures = [], fleetId } = state.ledger ?? {};
  const names = departures.map(({ name }) => name);
  const unreached = new Set(names.filter((name) => state.outages.has(name)));
  const hidden = new Set([
    ...unreached,
    ...names.filter((name) => tips.has(name) && tips.get(name)?.stamp?.fleetId !== fleetId),
  ]);
  if (hidden.size === 0) return { state, tips, unreachable: unreached };
  const others = <Value>(byCluster: ReadonlyMap<string, Value>): Map<string, Value> =>
    new Map([...byCluster].filter(([name]) => !hidden.has(name)));
  const refs = new Map([...state.refs].filter(([ref]) => !hidden.has(clusterOfRef(ref) ?? '')));
  const [outages, reports, unreadable] = [others(state.outages), others(state.reports), others(state.unreadable)];
  return { state: { ...state, refs, outages, reports, unreadable }, tips: others(tips), unreachable: unreached };
}

/** The ledger with the former members that may still have refs. It is the same object if it lists just those. */
export function withDepartures(
  next: Ledger,
  before: Ledger,
  { state: { refs, outages }, unreachable: unreached }: ManagedFleet,
  now: number,
): Ledger {
  const dropped = [...before.members.values()].flatMap(({ name, stateRepo }): FormerMember[] =>
    stateRepo && !next.members.has(name) ? [{ name, stateRepo, since: now }] : [],
  );
  const mayHaveRefs = (name: string): boolean =>
    unreached.has(name) || outages.has(name) || [workRef, statusRef, heartbeatRef].some((of) => refs.has(of(name)));
  const departures = [...(next.departures ?? []), ...dropped].filter(
    ({ name, since }) =>
      !next.members.has(name) && now < since + PATIENCE_MS && (now < since + DOUBT_MS || mayHaveRefs(name)),
  );
  return sameJson(departures, next.departures ?? [])
    ? next
    : { ...next, departures: departures.length > 0 ? departures : undefined };
}
