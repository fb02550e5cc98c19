// The hub deletes a cluster's refs only after pushing a ledger without that cluster. After a crash in between, no hub
// would know which repository holds those refs. So the ledger's `departures` keeps each former member's state
// repository until its refs are gone.
import type { FormerMember, Ledger, Member } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { sameJson } from '../../base/json.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import { clusterOfRef, heartbeatRef, statusRef, workRef } from '../../state/refs.js';
import type { WorkTip } from './consistency.js';

/** A former member is forgotten after this long. If its repository is still down, it was probably removed too. */
const GIVE_UP_AFTER_MS = 86_400_000;
/** A former member is kept at least this long, since a listing without its refs may come from a lagging git replica. */
const REPLICA_LAG_MS = 15 * 60_000;

/** The fleet as read, without the refs of former members that this hub must not touch. */
export interface ManagedFleet {
  readonly state: FleetState;
  readonly tips: ReadonlyMap<string, WorkTip>;
  /** Former members whose state repository cannot be read. */
  readonly unreachable: ReadonlySet<string>;
}

/**
 * Hides former members whose repository is down, or whose work branch now belongs to another fleet. Neither is a
 * problem of this fleet, and the other fleet's refs must not be deleted.
 */
export function withoutDeparted(state: FleetState, tips: ReadonlyMap<string, WorkTip>): ManagedFleet {
  const { departures = [], fleetId } = state.ledger ?? {};
  const names = departures.map(({ name }) => name);
  const unreachable = new Set(names.filter((name) => state.outages.has(name)));
  const ignored = new Set([
    ...unreachable,
    ...names.filter((name) => tips.has(name) && tips.get(name)?.stamp?.fleetId !== fleetId),
  ]);
  if (ignored.size === 0) return { state, tips, unreachable };
  const withoutIgnored = <Value>(byCluster: ReadonlyMap<string, Value>): Map<string, Value> =>
    new Map([...byCluster].filter(([name]) => !ignored.has(name)));
  const refs = new Map([...state.refs].filter(([ref]) => !ignored.has(clusterOfRef(ref) ?? '')));
  const [outages, reports, unreadable] = [
    withoutIgnored(state.outages),
    withoutIgnored(state.reports),
    withoutIgnored(state.unreadable),
  ];
  return { state: { ...state, refs, outages, reports, unreadable }, tips: withoutIgnored(tips), unreachable };
}

/** A folder of `gitmada/state` goes without such a record, so after an unfinished move it names the old repository. */
function repoToClean({ stateRepo, movedFrom }: Member): string | undefined {
  return movedFrom && stateRepo === GATEWAY_REPO ? movedFrom.repo : stateRepo;
}

/** Sets `departures` to the former members that may still have refs. Returns `next` itself if the list is unchanged. */
export function withDepartures(
  next: Ledger,
  before: Ledger,
  { state: { refs, outages }, unreachable }: ManagedFleet,
  now: number,
): Ledger {
  const dropped = [...before.members.values()].flatMap((member): FormerMember[] => {
    const [{ name }, stateRepo] = [member, repoToClean(member)];
    return stateRepo && !next.members.has(name) ? [{ name, stateRepo, since: now }] : [];
  });
  const mayHaveRefs = (name: string): boolean =>
    unreachable.has(name) || outages.has(name) || [workRef, statusRef, heartbeatRef].some((of) => refs.has(of(name)));
  const departures = [...(next.departures ?? []), ...dropped].filter(
    ({ name, since }) =>
      !next.members.has(name) && now < since + GIVE_UP_AFTER_MS && (now < since + REPLICA_LAG_MS || mayHaveRefs(name)),
  );
  return sameJson(departures, next.departures ?? [])
    ? next
    : { ...next, departures: departures.length > 0 ? departures : undefined };
}
