import type { ObjectStore } from '../git/object-store.js';
import { type Commit, type Oid, encodeCommit } from '../git/objects/codec.js';
import { formatMessage, parseTrailers } from '../git/objects/trailers.js';
import type { RefUpdate } from '../git/remote.js';

/**
 * After this many commits a branch is force-pushed to a parentless commit, so that the host can garbage-collect its
 * history.
 */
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

/**
 * Writes a commit for any ref that the hub or an agent owns. The trailer Gitmada-Depth counts towards HISTORY_LIMIT.
 */
export function writeStateCommit(
  store: ObjectStore,
  { role, subject, tree, previous, trailers, now }: StateCommit,
): Oid {
  const hasPrevious = previous !== undefined && store.has(previous) && store.read(previous).type === 'commit';
  const previousDepth = hasPrevious
    ? Number(parseTrailers(store.readCommit(previous).message).get(DEPTH_TRAILER)) || 1
    : 0;
  const continues = hasPrevious && previousDepth < HISTORY_LIMIT;
  return store.writeCommit({
    tree,
    parents: continues ? [previous] : [],
    message: formatMessage(subject, { ...trailers, [DEPTH_TRAILER]: String(continues ? previousDepth + 1 : 1) }),
    author: {
      name: store.committer.name ?? `gitmada ${role}`,
      email: store.committer.email ?? `${role}@gitmada.invalid`,
    },
    time: now,
  });
}

/**
 * How the hub rewrites an agent's commit. The agent chose its trailers and files, so with the hub's signature it could
 * pass for any commit of the hub, such as another cluster's work commit.
 */
export function writeUnsigned(store: ObjectStore, commit: Commit): Oid {
  return store.write('commit', encodeCommit(commit));
}

/**
 * For a host that refuses force-pushes: rewrites an update's parentless commit as a child of the current tip. Returns
 * undefined if the update is not a force-push. The commit's Gitmada-Depth trailer still says 1, so the next force-push
 * is tried only after another HISTORY_LIMIT commits.
 */
export function asFastForward(
  store: ObjectStore,
  { ref, from, to }: RefUpdate,
  { isOwn = true } = {},
): RefUpdate | undefined {
  if (from === undefined || to === undefined || from === to) return undefined;
  const commit = store.readCommit(to);
  if (commit.parents.length > 0) return undefined;
  const child = { ...commit, parents: [from] };
  return { ref, from, to: isOwn ? store.writeCommit(child) : writeUnsigned(store, child) };
}
