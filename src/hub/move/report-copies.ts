import { comparePositions } from '../../api/protocol/work.js';
import { isStorableReport } from '../../gateway/git/report-pack.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { writeUnsigned } from '../../state/commits.js';
import { isUnreadable } from '../../state/format.js';
import { readCommitOrder } from '../../state/serial.js';
import { readReport } from '../../state/status-branch.js';

interface ReportOrder {
  readonly epoch: number;
  readonly sequence: number;
  readonly serial: number;
}

/**
 * Whether the status commit `one` should replace `other`. Its signature does not matter: after a change of keys, the
 * agent still heeds the claims in it.
 */
export function isNewerReport(store: ObjectStore, one: Oid | undefined, other: Oid | undefined): boolean {
  if (one === undefined || one === other) return false;
  const [ours, theirs] = [orderOf(store, one), other === undefined ? undefined : orderOf(store, other)];
  // A git host has checked less than the gateway does, and one bad file name would get gitmada/state refused.
  if (!ours || !isStorableReport(store, one)) return false;
  return !theirs || (comparePositions(ours, theirs) || ours.serial - theirs.serial) > 0;
}

function orderOf(store: ObjectStore, commit: Oid): ReportOrder | undefined {
  try {
    const { epoch = 0, sequence = 0 } = readReport(store, commit).accepted ?? {};
    return { epoch, sequence, serial: readCommitOrder(store, commit).serial };
  } catch (error) {
    if (isUnreadable(error)) return undefined;
    throw error;
  }
}

/**
 * A git host takes no commit without its parents. A report that came through the gateway has none. Any other is written
 * again, and is unsigned until the agent replaces it.
 */
export function withoutParents(store: ObjectStore, commit: Oid): Oid {
  const read = store.readCommit(commit);
  return read.parents.length === 0 ? commit : writeUnsigned(store, { ...read, parents: [] });
}
