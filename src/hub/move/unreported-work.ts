// After a switch, an agent cannot walk back through its old work branch to see that git was not restored from a backup.
// If the hub does not know which commit the agent has accepted, it walks in its place, and names each that it may be.
import pMap from 'p-map';
import type { Member } from '../../api/ledger/ledger.js';
import type { MoveEvidence } from '../../api/ledger/repo-move.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { comparePositions } from '../../api/protocol/work.js';
import type { Source } from '../../api/source/source.js';
import { isMoveForced } from '../../decide/members/moves/next-repo.js';
import { REPOSITORIES_AT_ONCE } from '../../fleet/routed-remote.js';
import { GitError } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Clock } from '../../runtime/clock.js';
import { TimeoutError, withTimeout } from '../../runtime/timeout.js';
import { isUnreadable } from '../../state/format.js';
import { readWorkStamp } from '../../state/work-branch.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import type { OtherRepos } from './other-repos.js';

/** As far as an agent walks. Each commit on a git host costs one small fetch. */
const LONGEST_WALK = 50;
/** The decision waits for all walks, and may be a failover. */
const TIMEOUT_MS = 5000;

interface WalkParts {
  readonly snapshot: HubSnapshot;
  readonly store: ObjectStore;
  readonly others: OtherRepos;
  readonly clock: Clock;
}

/** Sets `unreported` for the clusters that the next decision may switch without a fresh report. */
export async function withUnreportedWork(
  evidence: ReadonlyMap<string, MoveEvidence>,
  source: Source,
  parts: WalkParts,
  signal?: AbortSignal,
): Promise<ReadonlyMap<string, MoveEvidence>> {
  const due = source.clusters.flatMap((cluster) => {
    const [member, known] = [parts.snapshot.state.ledger?.members.get(cluster.name), evidence.get(cluster.name)];
    const isDue = member && known?.canReadTarget && (known.isAgentWaiting || isMoveForced(cluster));
    return isDue ? [{ member, known, unreported: new Array<string>() }] : [];
  });
  if (due.length === 0) return evidence;
  const walkAll = (limit: AbortSignal): Promise<unknown> =>
    pMap(due, ({ member, unreported }) => walk(member, unreported, parts, limit), REPOSITORIES_AT_ONCE);
  // A commit that is missing from the list only makes its agent orphan what it would have deleted.
  await withTimeout(TIMEOUT_MS, parts.clock, walkAll, signal).catch((error: unknown) => {
    if (!(error instanceof TimeoutError)) throw error;
  });
  const walked = due.map(({ member, known, unreported }) => [member.name, { ...known, unreported }] as const);
  return new Map([...evidence, ...walked]);
}

/** Adds to `found` the ledger commits of the work commits between the tip and the one that was last reported. */
async function walk(
  { name, stateRepo }: Member,
  found: string[],
  { snapshot, store, others }: WalkParts,
  signal: AbortSignal,
): Promise<void> {
  const reported = snapshot.state.reports.get(name)?.accepted;
  let { commit, stamp } = snapshot.tips.get(name) ?? {};
  try {
    while (commit && stamp && found.length < LONGEST_WALK && (!reported || comparePositions(stamp, reported) > 0)) {
      const [parent] = store.readCommit(commit).parents;
      if (parent === undefined || (stateRepo === GATEWAY_REPO && !store.has(parent))) return;
      if (!store.has(parent)) await others.open(stateRepo).fetch(store, { wants: [parent], haves: [commit] }, signal);
      [commit, stamp] = [parent, readWorkStamp(store, parent)];
      found.push(stamp.ledgerCommit);
    }
  } catch (error) {
    if (!(error instanceof GitError || isUnreadable(error))) throw error;
  }
}
