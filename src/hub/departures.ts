// A member's refs are removed after the ledger has dropped it. A crash in between must not lose the way to them.
import { sameJson } from '../api/json.js';
import type { Departure, Ledger } from '../api/ledger.js';
import type { FleetState } from '../engine/fleet-reader.js';
import { clusterOfRef, heartbeatRef, statusRef, workRef } from '../state/refs.js';

/** A repository that has not answered for this long has probably gone with its cluster. */
const PATIENCE_MS = 86_400_000;

/** That the repository of a former member is down is no trouble of the fleet's. */
export function withoutDeparted(state: FleetState): { state: FleetState; unreached: ReadonlySet<string> } {
  const unreached = new Set(
    state.ledger?.departures?.map(({ name }) => name).filter((name) => state.outages.has(name)),
  );
  if (unreached.size === 0) return { state, unreached };
  const refs = new Map([...state.refs].filter(([ref]) => !unreached.has(clusterOfRef(ref) ?? '')));
  const outages = new Map([...state.outages].filter(([name]) => !unreached.has(name)));
  return { state: { ...state, refs, outages }, unreached };
}

/** The ledger with the former members that may still have refs. It is the same object if it lists just those. */
export function withDepartures(
  next: Ledger,
  before: Ledger,
  { state: { refs, outages }, unreached }: ReturnType<typeof withoutDeparted>,
  now: number,
): Ledger {
  const dropped = [...before.members.values()].flatMap(({ name, stateRepo }): Departure[] =>
    stateRepo && !next.members.has(name) ? [{ name, stateRepo, since: now }] : [],
  );
  const mayHaveRefs = (name: string): boolean =>
    unreached.has(name) || outages.has(name) || [workRef, statusRef, heartbeatRef].some((of) => refs.has(of(name)));
  const departures = [...(before.departures ?? []), ...dropped].filter(
    ({ name, since }) => !next.members.has(name) && now < since + PATIENCE_MS && mayHaveRefs(name),
  );
  return sameJson(departures, next.departures ?? [])
    ? next
    : { ...next, departures: departures.length > 0 ? departures : undefined };
}
