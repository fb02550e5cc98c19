import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { formatMessage, parseTrailers } from '../git/objects/trailers.js';
import type { RefUpdate } from '../git/remote.js';

/** After this many commits a branch starts again from a parentless one, if the host allows that, so that it can collect the old ones. */
export const HISTORY_LIMIT = 1000;

const DEPTH_TRAILER = 'Gitmada-Depth';

export interface StateCommit {
  readonly role: 'hub' | 'agent';
  readonly subject: string;
  readonly tree: Oid;
  /** The tip that this commit replaces. */
  readonly previous: Oid | undefined;
  readonly trailers?: Readonly<Record<string, string>>;
  readonly now: number;
}

/** Every commit on a state ref is made here. */
export function writeStateCommit(
  store: ObjectStore,
  { role, subject, tree, previous, trailers, now }: StateCommit,
): Oid {
  const known = previous !== undefined && store.has(previous) && store.read(previous).type === 'commit';
  const below = known ? Number(parseTrailers(store.readCommit(previous).message).get(DEPTH_TRAILER)) || 1 : 0;
  const continues = known && below < HISTORY_LIMIT;
  return store.writeCommit({
    tree,
    parents: continues ? [previous] : [],
    message: formatMessage(subject, { ...trailers, [DEPTH_TRAILER]: String(continues ? below + 1 : 1) }),
    author: {
      name: store.committer.name ?? `gitmada ${role}`,
      email: store.committer.email ?? `${role}@gitmada.invalid`,
    },
    time: now,
  });
}

/**
 * For a host that refuses force-pushes: the same update, with its parentless commit made a child of the tip. Undefined
 * if it is no force-push. The depth stays at 1, so the next attempt to start again is a whole limit away.
 */
export function asFastForward(store: ObjectStore, { ref, from, to }: RefUpdate): RefUpdate | undefined {
  if (from === undefined || to === undefined || from === to) return undefined;
  const commit = store.readCommit(to);
  return commit.parents.length > 0 ? undefined : { ref, from, to: store.writeCommit({ ...commit, parents: [from] }) };
}
