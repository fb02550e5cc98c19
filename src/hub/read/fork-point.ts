import { commitHistory } from '../../api/ledger/commit-changes.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Clock } from '../../runtime/clock.js';
import { TimeoutError, withTimeout } from '../../runtime/timeout.js';

/** Each commit that the hub skipped costs one small fetch. */
const MAX_SKIPPED_COMMITS = 200;
/** The decision waits for the search, and may be a failover. */
const SEARCH_TIMEOUT_MS = 2000;

/**
 * The newest of the ledger's commits that `tip` contains. That is the commit in force, unless the branch was
 * force-pushed. Undefined if the search finds none in time, in which case `tip` answers for the whole fleet.
 */
export async function findForkPoint(
  tip: Oid,
  ledger: Ledger,
  { store, remote }: FleetReader,
  clock: Clock,
): Promise<Oid | undefined> {
  const known = commitHistory(ledger).map(({ commit }) => commit);
  if (known.length === 0) return undefined;
  if (known.includes(tip)) return tip;
  const parentsOf = (commits: readonly Oid[]): Oid[] => commits.flatMap((commit) => store.readCommit(commit).parents);
  const seen = new Set(parentsOf([tip]));
  const isDone = (): boolean => seen.has(known.at(-1) as Oid) || seen.size > MAX_SKIPPED_COMMITS;
  const search = async (signal: AbortSignal): Promise<void> => {
    const unknown = (commits: Iterable<Oid>): Oid[] => [...commits].filter((commit) => !known.includes(commit));
    for (let [haves, wants] = [[tip], unknown(seen)]; wants.length > 0 && !isDone();) {
      await remote.main.fetch(store, { wants, haves }, signal);
      const parents = new Set(parentsOf(wants).filter((parent) => !seen.has(parent)));
      for (const parent of parents) seen.add(parent);
      [haves, wants] = [wants, unknown(parents)];
    }
  };
  try {
    if (!isDone()) await withTimeout(SEARCH_TIMEOUT_MS, clock, search);
  } catch (error) {
    // An earlier fork point only makes the commit answer for more, so no decision waits for the host to recover.
    if (!(error instanceof GitError || error instanceof TimeoutError)) throw error;
  }
  return known.findLast((commit) => seen.has(commit));
}
