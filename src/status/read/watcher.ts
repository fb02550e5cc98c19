import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import type { Oid } from '../../git/objects/codec.js';
import { LEDGER_REF, STATUS_REFS, statusRef } from '../../state/refs.js';
import { type ResourceStatus, resourceStatusesOf, silentClusters } from '../progress/resource-status.js';
import { commitTime, latest } from './heartbeat-times.js';
import { type LiveFleet, readFleet } from './read-fleet.js';

/** The fleet at one moment, with everything that `status`, `wait` and the dashboard show. */
export interface FleetObservation extends LiveFleet {
  readonly now: number;
  readonly branch: string;
  /** The newest commit of the source branch. */
  readonly tip?: Oid;
  readonly ledgerCommit?: Oid;
  readonly decidedAt?: number;
  /** When each cluster last reported or sent a heartbeat, by that cluster's clock. */
  readonly lastHeard: ReadonlyMap<string, number>;
  /** Clusters whose reports are not trusted: see `silentClusters`. */
  readonly silent: ClusterSet;
  readonly statuses: readonly ResourceStatus[];
}

/** Extra time before a heartbeat counts as overdue, because the cluster's clock and this machine's may differ. */
export const HEARTBEAT_GRACE_MS = 300_000;

/**
 * Clusters that the ledger lists as reporting, but whose last heartbeat is too old. Only a running hub marks a cluster
 * as silent, so without this check a stopped hub would leave dead clusters looking healthy.
 */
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

/**
 * Reads a fleet repeatedly. The status of each resource is recomputed only when the ledger, a report or the set of
 * silent clusters has changed, and not for every heartbeat.
 */
export class FleetWatcher {
  #cached?: { readonly inputs: string; readonly statuses: readonly ResourceStatus[] };

  constructor(
    readonly reader: FleetReader,
    readonly branch: string,
    readonly now: () => number = Date.now,
  ) {}

  async observe(signal?: AbortSignal): Promise<FleetObservation> {
    const { reader, branch } = this;
    const live = await readFleet(reader, signal);
    // List the source branch after reading the ledger. In the other order, the ledger could be for a commit newer than
    // `tip`.
    const sourceRef = `refs/heads/${branch}`;
    const tip = (await reader.remote.listRefs([sourceRef], signal)).get(sourceRef);
    const { fleet, heartbeats, state } = live;
    const now = this.now();
    const lastHeard = new Map<string, number>();
    for (const name of fleet.ledger.members.keys()) {
      const time = latest(heartbeats.get(name), commitTime(reader.store, state.refs.get(statusRef(name))));
      if (time !== undefined) lastHeard.set(name, time);
    }
    const silent = silentClusters(fleet, overdueClusters({ fleet, heartbeats: lastHeard }, now));
    const ledgerCommit = state.refs.get(LEDGER_REF);
    const inputs = [
      ledgerCommit,
      silent.id,
      JSON.stringify([...fleet.readFailures]),
      ...[...state.refs].filter(([ref]) => ref.startsWith(STATUS_REFS)),
    ].join();
    if (this.#cached?.inputs !== inputs) this.#cached = { inputs, statuses: resourceStatusesOf(fleet, silent) };
    const { statuses } = this.#cached;
    return {
      ...live,
      now,
      branch,
      tip,
      ledgerCommit,
      decidedAt: commitTime(reader.store, ledgerCommit),
      lastHeard,
      silent,
      statuses,
    };
  }
}
