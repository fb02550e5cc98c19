// Normally a live Job that differs from the listed share is an earlier run, and is deleted to free the name. After a
// restore from backup it may be a later run instead, which must not be deleted.
import type { WorkStamp } from '../../../api/protocol/work.js';
import type { DesiredObject } from '../../desired/desired-state.js';
import { isOfLaterDecision } from '../../desired/later-decision.js';
import type { InventoryEntry } from '../../inventory.js';

/**
 * Whether the live Job may be newer than the listed share, because the hub's ledger was restored from a backup. The
 * signs are that the cluster has a new membership id, and that the commit lists another share than the live Job's. The
 * live Job is then orphaned, unless the listed share is `Open` (not started yet), and so needs the Job's name.
 */
export function mayBeLaterRun(entry: InventoryEntry, { work: { share } }: DesiredObject, stamp: WorkStamp): boolean {
  if (!share || share.phase === 'Open' || entry.uid === undefined) return false;
  return entry.membership !== stamp.membershipId && entry.share?.id !== share.id;
}

/** Whether the live Job is another share than the listed one, and comes from a newer work commit than the agent has. */
export function isOfLaterShare(entry: InventoryEntry, { work: { share } }: DesiredObject, stamp: WorkStamp): boolean {
  const isOther = entry.share !== undefined && entry.share.id !== share?.id;
  return isOther && entry.fleet === stamp.fleetId && isOfLaterDecision(entry, stamp);
}
