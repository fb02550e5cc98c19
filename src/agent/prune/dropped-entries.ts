// Bookkeeping in the inventory. An entry is "dropped" once the work commit no longer lists its object.
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { type WorkStamp, formatPosition } from '../../api/protocol/work.js';
import { type DesiredObject, deletionSettingsOf, positionOf } from '../desired/desired-state.js';
import { isOfLaterDecision } from '../desired/later-decision.js';
import type { HandlerContext } from '../handlers/handler.js';
import { isOfLaterShare, mayBeLaterRun } from '../handlers/jobs/later-runs.js';
import type { Inventory, InventoryEntry } from '../inventory.js';
import { containersOf } from './deletion-order.js';

export const CREATED_BEFORE_REJOINING = 'it was created before the cluster left the fleet and joined again';

/**
 * Updates every inventory entry from the work commit, in memory, and returns the keys that the commit no longer lists.
 */
export function markDropped({
  inventory,
  desiredState: { snapshot, objects },
}: Pick<HandlerContext, 'inventory' | 'desiredState'>): ResourceKey[] {
  const dropped = [];
  for (const key of inventory.keys()) {
    const desired = objects.get(key);
    if (desired) {
      updateListedEntry(desired, snapshot.stamp, inventory);
    } else {
      inventory.update(key, { dropped: inventory.get(key)?.dropped ?? formatPosition(snapshot.stamp) });
      dropped.push(key);
    }
  }
  // Deleting a Namespace or a CRD would also delete the objects in it. So if an object is to be preserved (orphaned
  // instead of deleted), preserve its Namespace and CRD too.
  for (const key of dropped) {
    const entry = inventory.get(key);
    if (!entry?.preserve) continue;
    for (const container of containersOf(key, entry.plural)) {
      if (!objects.has(container)) inventory.update(container, { preserve: true });
    }
  }
  return dropped;
}

function updateListedEntry(desired: DesiredObject, stamp: WorkStamp, inventory: Inventory): void {
  const { key } = desired;
  const entry = inventory.get(key);
  if (!entry || isOfLaterShare(entry, desired, stamp)) return;
  if (mayBeLaterRun(entry, desired, stamp)) inventory.update(key, /* mutant: later-run */ { spared: entry.uid });
  if (isOfLaterDecision(entry, stamp)) inventory.update(key, { listedAt: positionOf(stamp) });
  inventory.update(key, deletionSettingsOf(desired, stamp));
}

/** Why a dropped object must be orphaned, as far as its entry and the commit show. The text follows "because". */
export function reasonToKeep(entry: InventoryEntry, { desiredState }: HandlerContext): string | undefined {
  const { stamp, settings } = desiredState.snapshot;
  if (entry.fleet !== stamp.fleetId) return 'it was created for another fleet';
  if (entry.membership !== stamp.membershipId) return CREATED_BEFORE_REJOINING;
  if (settings.keepWorkloads) return 'the cluster is leaving the fleet and keeps its workloads';
  return entry.preserve ? 'it, or an object that depends on it, is preserved on deletion' : undefined;
}
