import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { Oid } from '../../git/objects/codec.js';
import { LEDGER_REF, STATUS_REFS, statusRef } from '../../state/refs.js';
import { type ResourceStatus, silentClusters, resourceStatusesOf } from '../progress/resource-status.js';
import { type LiveFleet, readFleet } from './read-fleet.js';

/** One look at the fleet, with all that `status`, `wait` and the dashboard show. */
export interface FleetObservation extends LiveFleet {
  readonly now: number;
  readonly branch: string;
  /** Of the source branch. */
  readonly tip?: Oid;
  readonly ledgerCommit?: Oid;
  readonly decidedAt?: number;
  /** Each cluster's last report or heartbeat, by its own clock. */
  readonly lastHeard: ReadonlyMap<string, number>;
  readonly silent: ClusterSet;
  readonly statuses: readonly ResourceStatus[];
}

/** Allows for clocks that differ a little. */
export const HEARTBEAT_GRACE_MS = 300_000;

/** Only a running hub marks a cluster silent, so readers judge the heartbeats too. */
export function overdueClusters(
  { fleet, heartbeats }: Pick<LiveFleet, 'fleet' | 'heartbeats'>,
  now: number,
): ClusterSet {
  return fleet.clusters.filter((name) => {
    const member = fleet.ledger.members.get(name);
    return (
      member?.liveness === 'Reporting' &&
      now - (heartbeats.get(name) ?? now) > HEARTBEAT_GRACE_MS + 4000 * member.heartbeatSeconds
    );
  });
}

/** Looks at a fleet again and again. While only heartbeats change, the reports are not folded anew. */
export class FleetWatcher {
  #folded?: { readonly inputs: string; readonly standings: readonly ResourceStatus[] };

  constructor(
    readonly reader: FleetReader,
    readonly branch: string,
    readonly now: () => number = Date.now,
  ) {}

  async observe(signal?: AbortSignal): Promise<FleetObservation> {
    const { reader, branch } = this;
    const live = await readFleet(reader, signal);
    // Listed after the ledger, so that it is never older than what the hub has seen.
    const sourceRef = `refs/heads/${branch}`;
    const tip = (await reader.remote.listRefs([sourceRef], signal)).get(sourceRef);
    const { fleet, heartbeats, state } = live;
    const now = this.now();
    const timeOf = (commit: Oid | undefined): number | undefined =>
      commit !== undefined && reader.store.hasWholeCommit(commit) ? reader.store.readCommit(commit).time : undefined;
    const heard = new Map<string, number>();
    for (const name of fleet.ledger.members.keys()) {
      const time = Math.max(heartbeats.get(name) ?? 0, timeOf(state.refs.get(statusRef(name))) ?? 0);
      if (time > 0) heard.set(name, time);
    }
    const silent = silentClusters(fleet, overdueClusters({ fleet, heartbeats: heard }, now));
    const ledgerCommit = state.refs.get(LEDGER_REF);
    const inputs = [
      ledgerCommit,
      silent.id,
      JSON.stringify([...fleet.readFailures]),
      ...[...state.refs].filter(([ref]) => ref.startsWith(STATUS_REFS)),
    ].join();
    if (this.#folded?.inputs !== inputs) this.#folded = { inputs, standings: resourceStatusesOf(fleet, silent) };
    const { standings } = this.#folded;
    return {
      ...live,
      now,
      branch,
      tip,
      ledgerCommit,
      decidedAt: timeOf(ledgerCommit),
      lastHeard: heard,
      silent,
      statuses: standings,
    };
  }
}
