import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import { GitError, type GitErrorReason } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { type WorkSnapshot, readWorkCommit, readWorkStamp } from '../../state/work-branch.js';

/** The most commits that the agent walks back through. Each that it does not have costs one fetch. */
const LONGEST_WALK = 50;
/** These errors are about the remote, not about the commit. They are thrown, so that the next poll tries again. */
const OUTAGES: readonly GitErrorReason[] = ['Unreachable', 'Unauthorized', 'NotFound'];

/**
 * Whether a newer work commit does not descend from the accepted one. That happens when git is restored from a backup
 * and the hub's sequence then overtakes the accepted one. The hub may then know nothing of the objects that this
 * cluster was given after the backup was taken. Returns false if the history cannot be followed that far.
 */
export async function divergesFrom(
  { commit, stamp, settings: { movedAfter } }: WorkSnapshot,
  accepted: WorkStamp,
  { store, remote }: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): Promise<boolean> {
  if (stamp.fleetId !== accepted.fleetId || stamp.epoch !== accepted.epoch) return false;
  if (movedAfter && accepted.sequence < movedAfter.sequence)
    return !movedAfter.lastAccepted.includes(accepted.ledgerCommit);
  let [at, atStamp] = [commit, stamp];
  for (let step = 0; comparePositions(atStamp, accepted) > 0; step++) {
    const [parent] = store.readCommit(at).parents;
    const earlier =
      parent && step < LONGEST_WALK
        ? await readParent(parent, at, readWorkStamp, { store, remote }, signal)
        : undefined;
    if (!parent || !earlier) return false;
    [at, atStamp] = [parent, earlier];
  }
  return /* mutant: other-history */ atStamp.ledgerCommit !== accepted.ledgerCommit;
}

/** The commits before this one, newest first, as far as they can be had. */
export async function* commitsBefore(
  snapshot: WorkSnapshot,
  from: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): AsyncIterable<WorkSnapshot> {
  const read = (store: ObjectStore, commit: Oid): WorkSnapshot => readWorkCommit(store, commit, snapshot);
  for (let step = 0, at = snapshot.commit; step < LONGEST_WALK; step++) {
    const [parent] = from.store.readCommit(at).parents;
    const earlier = parent && (await readParent(parent, at, read, from, signal));
    if (!earlier) return;
    yield earlier;
    at = earlier.commit;
  }
}

/** Undefined if the git host will not send the commit, or if the commit is not valid. */
async function readParent<Value>(
  commit: Oid,
  child: Oid,
  read: (store: ObjectStore, commit: Oid) => Value,
  { store, remote }: { store: ObjectStore; remote: Remote },
  signal: AbortSignal,
): Promise<Value | undefined> {
  try {
    if (!store.has(commit)) await remote.fetch(store, { wants: [commit], haves: [child] }, signal);
    return read(store, commit);
  } catch (error) {
    if (error instanceof StateError || (error instanceof GitError && !OUTAGES.includes(error.reason))) return undefined;
    throw error;
  }
}
