import type { Member } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { FleetState } from '../../fleet/fleet-state.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { statusRef } from '../../state/refs.js';

/**
 * When each cluster was last known to be alive. That is the time of its heartbeat commit, by its own clock. Heartbeats
 * at a gateway never reach git, so there it is the last time at which the hub vouched for the ledger's liveness. A hub
 * that has stopped, or that no agent can reach, does not move that time.
 */
export function heartbeatTimes(state: FleetState, store: ObjectStore): Map<string, number> {
  const { ledger, heartbeats, gatewayStamp, refs } = state;
  const timeOf = ({ name, stateRepo, liveness, lastHeardAt }: Member): number | undefined => {
    if (stateRepo !== GATEWAY_REPO) return heartbeats.get(name)?.time;
    const heardAt = liveness === 'Reporting' ? gatewayStamp?.watchedAt : lastHeardAt;
    return latest(heardAt, commitTime(store, refs.get(statusRef(name))));
  };
  const times = new Map<string, number>();
  for (const member of ledger?.members.values() ?? []) {
    const time = timeOf(member);
    if (time !== undefined) times.set(member.name, time);
  }
  return times;
}

export function commitTime(store: ObjectStore, commit: Oid | undefined): number | undefined {
  return commit !== undefined && store.hasWholeCommit(commit) ? store.readCommit(commit).time : undefined;
}

export function latest(one: number | undefined, other: number | undefined): number | undefined {
  return Math.max(one ?? 0, other ?? 0) || undefined;
}
