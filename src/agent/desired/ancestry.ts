import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { GitError, type GitErrorReason } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { type WorkSnapshot, readWorkStamp } from '../../state/work-branch.js';

/** Each commit that was skipped takes a fetch, so no more than this are looked at. */
const LONGEST_WALK = 50;
/** These say nothing about the commit that was asked for, so the walk is tried again. */
const OUTAGES: readonly GitErrorReason[] = ['Unreachable', 'Unauthorized', 'NotFound'];

/**
 * Whether a work commit's history passes the accepted decision by. The branch was then set back, as by a restore from
 * backup, and has since overtaken it: the hub may never have heard of what this cluster was given in between.
 */
export async function divergesFrom(
  { commit, stamp }: WorkSnapshot,
  accepted: WorkStamp,
  { store, remote }: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): Promise<boolean> {
  if (stamp.fleetId !== accepted.fleetId || stamp.epoch !== accepted.epoch) return false;
  let [at, shown] = [commit, stamp];
  for (let step = 0; comparePositions(shown, accepted) > 0; step++) {
    const [parent] = store.readCommit(at).parents;
    const earlier = parent && step < LONGEST_WALK ? await stampOf(parent, at, { store, remote }, signal) : undefined;
    if (!parent || !earlier) return false;
    [at, shown] = [parent, earlier];
  }
  return /* mutant: other-history */ shown.ledgerCommit !== accepted.ledgerCommit;
}

/** Undefined if the host will not send that commit, or no hub made it. */
async function stampOf(
  commit: Oid,
  child: Oid,
  { store, remote }: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): Promise<WorkStamp | undefined> {
  try {
    if (!store.has(commit)) await remote.fetch(store, { wants: [commit], haves: [child] }, signal);
    return readWorkStamp(store, commit);
  } catch (error) {
    if (error instanceof StateError || (error instanceof GitError && !OUTAGES.includes(error.reason))) return undefined;
    throw error;
  }
}
