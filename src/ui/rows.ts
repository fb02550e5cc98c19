import type { ResourceKey } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { ensure } from '../base/collections.js';
import { unplacedResources } from '../status/overview/unplaced.js';
import { NO_STATUS, type PlacementStatus } from '../status/progress/placement-status.js';
import type { FleetObservation } from '../status/read/watcher.js';
import { quickLeavingGroups } from './leaving.js';
import type { Look } from './protocol.js';
import type { RowGroup } from './row-group.js';

type Rows = ReadonlyMap<ResourceKey, readonly RowGroup[]>;

/** An observation's `statuses` stay the same object until the ledger, a report or the set of silent clusters changes. */
const cache = new WeakMap<FleetObservation['statuses'], Rows>();

/**
 * Each resource's status on groups of clusters. Besides the placements that `gitmada status` counts, this has the
 * resources that no policy places, and what clusters that are leaving still run.
 */
export function rowsOf(observation: FleetObservation): Rows {
  return ensure(cache, observation.statuses, () => {
    const { statuses, source, fleet } = observation;
    const rows = new Map<ResourceKey, RowGroup[]>();
    const groupsOf = (key: ResourceKey): RowGroup[] => ensure(rows, key, () => []);
    for (const { key, message } of unplacedResources(source, fleet.ledger))
      groupsOf(key).push({ look: 'NotPlaced', reason: 'NotPlaced', message, clusters: ClusterSet.EMPTY });
    for (const { key, groups } of statuses)
      for (const group of groups) groupsOf(key).push({ ...group, look: lookOf(group) });
    for (const [key, groups] of quickLeavingGroups(observation)) groupsOf(key).push(...groups);
    return rows;
  });
}

function lookOf({ state, reason, impact }: PlacementStatus): Look {
  if (state === 'Healthy') return reason === NO_STATUS.reason ? 'NoStatus' : state;
  // An older agent gives no reason, and reports a normal rolling update in the same way as a stuck one.
  if (impact === 'UpdateStuck' && reason !== 'Unhealthy') return impact;
  return impact === 'Outage' ? impact : state;
}
