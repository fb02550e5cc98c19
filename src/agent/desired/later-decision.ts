// If a cluster is restored from a backup while its agent runs, the record of the accepted commit goes back in time, yet
// the agent may go on to store inventory entries from a newer commit. The next agent can then accept an older commit
// than those entries come from. That agent must leave the entries' objects alone until it has fetched the newer commit.
import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { type WorkStamp, comparePositions, formatPosition } from '../../api/protocol/work.js';
import type { InventoryEntry } from '../inventory.js';

/** Whether the entry comes from a newer work commit than the one with this stamp. */
export function isOfLaterDecision({ listedAt }: InventoryEntry, stamp: WorkStamp): boolean {
  return /* mutant: listed-later */ listedAt !== undefined && comparePositions(listedAt, stamp) > 0;
}

export function describeLaterDecision(key: ResourceKey, stamp: WorkStamp): string {
  return (
    `${describeKey(key)} was created for a newer work commit than the agent has (decision ${formatPosition(stamp)}). ` +
    'The agent leaves it alone until it has fetched that commit.'
  );
}
