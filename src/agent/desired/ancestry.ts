import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { GitError, type GitErrorReason } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { type WorkSnapshot, readWorkStamp } from '../../state/work-branch.js';

/** The most commits that `divergesFrom` walks back through. Each commit that the agent skipped costs one fetch. */
const LONGEST_WALK = 50;
/** These errors are about the remote, not about the commit. They are thrown, so that the next poll tries again. */
const OUTAGES: readonly GitErrorReason[] = ['Unreachable', 'Unauthorized', 'NotFound'];

/**
 * Whether a newer work commit does not descend from the accepted one. That happens when git is restored from a backup
 * and the hub's sequence then overtakes the accepted one. The hub may then know nothing of the objects that this
 * cluster was given after the backup was taken. Returns false if the history cannot be followed that far.
 */
export async function divergesFrom(
  { commit, stamp }: WorkSnapshot,
  accepted: WorkStamp,
  { store, remote }: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): Promise<boolean> {
  if (stamp.fleetId !== accepted.fleetId || stamp.epoch !== accepted.epoch) return false;
  let [at, atStamp] = [commit, stamp];
  for (let step = 0; comparePositions(atStamp, accepted) > 0; step++) {
    const [parent] = store.readCommit(at).parents;
    const earlier = parent && step < LONGEST_WALK ? await stampOf(parent, at, { store, remote }, signal) : undefined;
    if (!parent || !earlier) return false;
    [at, atStamp] = [parent, earlier];
  }
  return /* mutant: other-history */ atStamp.ledgerCommit !== accepted.ledgerCommit;
}

/** Undefined if the git host will not send the commit, or if the commit has no valid stamp. */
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
