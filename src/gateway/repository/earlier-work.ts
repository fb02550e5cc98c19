import type { Report } from '../../api/protocol/report.js';
import { comparePositions } from '../../api/protocol/work.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { isUnreadable } from '../../state/format.js';
import { readWorkStamp } from '../../state/work-branch.js';

/** An agent walks back no further than this. */
export const MAX_EARLIER_WORK = 50;

/**
 * The commits before `tip`, among `available`, that the agent may still fetch. It walks back to the commit that it last
 * accepted, to learn whether git was restored from a backup. While an object waits for a dependency, it also looks for
 * the revision that the object last had.
 */
export function earlierWork(
  store: ObjectStore,
  tip: Oid | undefined,
  available: readonly Oid[],
  report: Report | undefined,
): Oid[] {
  if (tip === undefined || available.length === 0) return [];
  const isWaiting = report !== undefined && [...report.works].some(([, { applied }]) => !applied);
  const earlier: Oid[] = [];
  for (let at = tip; earlier.length < MAX_EARLIER_WORK && (isWaiting || !hasAccepted(report, store, at));) {
    const [parent] = store.readCommit(at).parents;
    if (parent === undefined || !available.includes(parent)) break;
    earlier.push((at = parent));
  }
  return earlier;
}

/** Whether the agent has reported this commit, or a later one. */
function hasAccepted(report: Report | undefined, store: ObjectStore, commit: Oid): boolean {
  try {
    const [stamp, accepted] = [readWorkStamp(store, commit), report?.accepted];
    return accepted?.fleetId === stamp.fleetId && comparePositions(stamp, accepted) <= 0;
  } catch (error) {
    if (isUnreadable(error)) return true;
    throw error;
  }
}
