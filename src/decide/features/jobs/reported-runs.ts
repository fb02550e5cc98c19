import type { Ledger } from '../../../api/ledger/ledger.js';
import type { PastShares, RunResult } from '../../../api/ledger/remembered-runs.js';
import type { Run, Share } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { parseStartedLine } from '../../../api/protocol/started-shares.js';
import { ensure, groupBy, sum } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import { linesStarting } from '../../../base/sorted-lines.js';
import { withOutcome } from './allocations.js';
import { parseShareId } from './identity.js';

/**
 * Each report lists the shares that its cluster has ever started. This removes the shares that were started for another
 * fleet, because they must not stop this fleet from running an identical Job. Clusters that joined in this fleet's
 * first decision (`since === 1`) keep their whole list: the other fleet may be this same one, which lost all its state
 * and started again under a new id.
 */
export function withoutForeignRuns(
  reports: ReadonlyMap<string, Report>,
  { fleetId, members }: Pick<Ledger, 'fleetId' | 'members'>,
): Map<string, Report> {
  const own = (cluster: string, report: Report): Report => {
    const { accepted, started, foreignPages } = report;
    if (!started || members.get(cluster)?.since === 1) return report;
    if (accepted?.fleetId !== fleetId) return { ...report, started: undefined };
    if (!foreignPages) return report;
    return { ...report, started: new Map([...started].filter(([page]) => !foreignPages.includes(page))) };
  };
  return new Map([...reports].map(([cluster, report]) => [cluster, own(cluster, report)]));
}

/** By run id: the shares that agents say they have started. With `id`, only those of that run. */
export function reportedResults(reports: ReadonlyMap<string, Report>, id = ''): Map<string, RunResult> {
  // A recovery reads up to 10,000 lines from each cluster, so equal lines are grouped first and parsed only once.
  const clustersByLine = new Map<string, string[]>();
  for (const [cluster, { started }] of [...reports].sort(([a], [b]) => compareText(a, b))) {
    for (const page of started?.values() ?? [])
      for (const line of linesStarting(page, id && `${id}-`)) ensure(clustersByLine, line, () => []).push(cluster);
  }
  const reported = [...clustersByLine].map(([line, clusters]) => {
    const { id: shareId, state, succeeded } = parseStartedLine(line);
    const { runId, ordinal } = parseShareId(shareId);
    const end = state === 'Complete' || state === 'Failed' || state === 'Withdrawn' ? state : 'Lost';
    const shares: PastShares = { clusters, ordinal, completions: succeeded, succeeded, state: end };
    return { runId, shares };
  });
  const byRun = groupBy(reported, ({ runId }) => runId);
  return new Map([...byRun].map(([runId, own]) => [runId, { shares: own.map(({ shares }) => shares) }]));
}

/**
 * Rebuilds a run that is known only from agents' reports. Clusters that have not reported may have had shares too. So
 * the run is marked as recovered (`sealed`), and any work that is not known to have succeeded is `Lost`.
 */
export function withReportedShares(run: Run, reported: readonly Share[], everyCluster: boolean): Run {
  const isCopy = ({ state, completions }: Share): boolean => state === 'Complete' && completions >= run.completions;
  if (everyCluster || run.whole || reported.some(isCopy)) {
    // Only the last share on each cluster counts, because it took over the work that the earlier ones left.
    const shares = [...groupBy(reported, ({ cluster }) => cluster).values()].flatMap((own, copy) =>
      own
        .toSorted((a, b) => b.ordinal - a.ordinal)
        .slice(0, 1)
        .map((share): Share => {
          if (share.state === 'Complete') return { ...share, copy };
          return { ...share, copy, completions: run.completions, state: share.state === 'Failed' ? 'Failed' : 'Lost' };
        }),
    );
    return withOutcome({ ...run, shares, divided: false, copies: shares.length, sealed: true });
  }
  const shares = reported.map((share) => ({ ...share, copy: 0 }));
  const completions = run.completions - sum(shares.map((share) => share.completions));
  if (completions > 0)
    shares.push({ cluster: '', membershipId: '', ordinal: 0, copy: 0, completions, parallelism: 1, state: 'Lost' });
  return withOutcome({ ...run, shares, divided: true, sealed: true });
}
