import { groupBy, sum } from '../../api/collections.js';
import type { Run, Share } from '../../api/jobs.js';
import { compareText } from '../../api/json.js';
import type { PastShares, RunResult } from '../../api/remembered-runs.js';
import type { Report } from '../../api/report.js';
import { startedShares } from '../../api/started-shares.js';
import { conclude } from './accounts.js';
import { parseShareId } from './identity.js';

/** By run id: what agents say that they have started, of one run or of all. */
export function reportedResults(reports: ReadonlyMap<string, Report>, id = ''): Map<string, RunResult> {
  const sightings = [...reports]
    .flatMap(([cluster, { started }]) =>
      startedShares(started, id && `${id}-`).map((share) => ({ ...share, ...parseShareId(share.id), cluster })),
    )
    .sort((a, b) => compareText(a.cluster, b.cluster) || a.ordinal - b.ordinal);
  const sharesOf = (own: typeof sightings): PastShares[] =>
    [...groupBy(own, ({ ordinal, state, succeeded }) => `${ordinal} ${state} ${succeeded}`).values()].flatMap((alike) =>
      alike.slice(0, 1).map(({ ordinal, state, succeeded }) => ({
        clusters: alike.map(({ cluster }) => cluster),
        ordinal,
        completions: succeeded,
        succeeded,
        state: state === 'Complete' || state === 'Failed' || state === 'Withdrawn' ? state : 'Lost',
      })),
    );
  return new Map(
    [...groupBy(sightings, ({ runId }) => runId)].map(([runId, own]) => [runId, { shares: sharesOf(own) }]),
  );
}

/**
 * A run that only agents have told of. Clusters that say nothing may have had shares too, so it is sealed, and whatever
 * is not known to have succeeded is `Lost`.
 */
export function withReportedShares(run: Run, reported: readonly Share[], everyCluster: boolean): Run {
  const isCopy = ({ state, completions }: Share): boolean => state === 'Complete' && completions >= run.completions;
  if (everyCluster || run.whole || reported.some(isCopy)) {
    // On each cluster, the last share took over what the earlier ones left.
    const shares = [...groupBy(reported, ({ cluster }) => cluster).values()].flatMap((own, copy) =>
      own
        .toSorted((a, b) => b.ordinal - a.ordinal)
        .slice(0, 1)
        .map((share): Share => {
          if (share.state === 'Complete') return { ...share, copy };
          return { ...share, copy, completions: run.completions, state: share.state === 'Failed' ? 'Failed' : 'Lost' };
        }),
    );
    return conclude({ ...run, shares, divided: false, copies: shares.length, sealed: true });
  }
  const shares = reported.map((share) => ({ ...share, copy: 0 }));
  const completions = run.completions - sum(shares.map((share) => share.completions));
  if (completions > 0)
    shares.push({ cluster: '', membershipId: '', ordinal: 0, copy: 0, completions, parallelism: 1, state: 'Lost' });
  return conclude({ ...run, shares, divided: true, sealed: true });
}
