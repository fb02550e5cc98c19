import type { Member } from '../../../api/ledger/ledger.js';
import { type Run, type Share, type ShareReport, isActive } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { withOutcome } from './allocations.js';
import { shareIdOf, shareKeyOf } from './identity.js';

/**
 * What a cluster has reported about a share. The report is matched by the share's id, whichever version of the Work it
 * is about.
 */
export function shareReportOf(run: Run, share: Share, reports: ReadonlyMap<string, Report>): ShareReport | undefined {
  const report = reports.get(share.cluster)?.works.get(shareKeyOf(run, share))?.share;
  return report?.id === shareIdOf(run, share) ? report : undefined;
}

/** Ends a share, with the counts from its last report. */
export function endShare(share: Share, state: Share['state'], report: ShareReport | undefined): Share {
  const { succeeded = 0, failed = 0, startTime, completionTime, uid = share.uid } = report ?? {};
  return {
    ...share,
    state,
    uid,
    succeeded: state === 'Complete' ? Math.max(succeeded, share.completions) : succeeded,
    failed,
    startTime,
    completionTime,
  };
}

function observeShare(run: Run, share: Share, report: ShareReport | undefined, member: Member | undefined): Share {
  const ended = report && endedByReport(run, share, report);
  if (ended) return ended;
  // The cluster has left the fleet or joined it again since it got the share, so no further report on the share will
  // count. Even a share that was not reported as started is Lost, because the agent may have been starting it.
  if (member?.membershipId !== share.membershipId || member.leaving?.keepWorkloads)
    return endShare(share, 'Lost', report);
  return report ? { ...share, state: 'Started', uid: report.uid } : share;
}

/** Returns undefined if the report says that the share is still running. */
function endedByReport(run: Run, share: Share, report: ShareReport): Share | undefined {
  // If the Job's UID is not the one that was claimed, the agent has lost track, and its counts cannot be trusted.
  if (share.uid !== undefined && report.uid !== share.uid) return endShare(share, 'Lost', undefined);
  if (report.state === 'NeverStarted') return endShare(share, 'Withdrawn', undefined);
  // An Indexed or work-queue Job that is partly done cannot be continued in another cluster.
  if (report.state === 'Withdrawn' && run.whole && report.succeeded) return endShare(share, 'Lost', report);
  return report.state === 'Claimed' ? undefined : endShare(share, report.state, report);
}

/**
 * Updates a run from the reports. This happens before any edit to the source is considered, so a run that has finished
 * is not affected by an edit in the same decision. A share never returns to an earlier state, so a stale report changes
 * nothing.
 */
export function observeRun(run: Run, members: ReadonlyMap<string, Member>, reports: ReadonlyMap<string, Report>): Run {
  if (!run.shares.some(isActive)) return run;
  const shares = run.shares.map((share) =>
    isActive(share) ? observeShare(run, share, shareReportOf(run, share, reports), members.get(share.cluster)) : share,
  );
  return withOutcome({ ...run, shares });
}
