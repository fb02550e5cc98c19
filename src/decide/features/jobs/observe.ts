import type { Member } from '../../../api/ledger/ledger.js';
import { type Run, type Share, type ShareReport, isActive } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { withOutcome } from './allocations.js';
import { shareIdOf, shareKeyOf } from './identity.js';

/** What a cluster's report says of a share. Whichever revision of the Work it answers, the share's id is what counts. */
export function shareReportOf(run: Run, share: Share, reports: ReadonlyMap<string, Report>): ShareReport | undefined {
  const slot = reports.get(share.cluster)?.works.get(shareKeyOf(run, share))?.share;
  return slot?.id === shareIdOf(run, share) ? slot : undefined;
}

/** Ends a share with the last counts that are known of it. */
export function endShare(share: Share, state: Share['state'], slot: ShareReport | undefined): Share {
  const { succeeded = 0, failed = 0, startTime, completionTime, uid = share.uid } = slot ?? {};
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

function observeShare(run: Run, share: Share, slot: ShareReport | undefined, member: Member | undefined): Share {
  // Another UID than the one claimed means that the agent has lost track, so its word is no proof that nothing ran.
  if (slot && share.uid !== undefined && slot.uid !== share.uid) return endShare(share, 'Lost', undefined);
  if (slot?.state === 'NeverStarted') return endShare(share, 'Withdrawn', undefined);
  // There is no asking for just the indexes that are left.
  if (slot?.state === 'Withdrawn' && run.whole && slot.succeeded) return endShare(share, 'Lost', slot);
  if (slot && slot.state !== 'Claimed') return endShare(share, slot.state, slot);
  // Even without a claim: one may have been on its way.
  if (member?.membershipId !== share.membershipId || member.leaving?.keepWorkloads)
    return endShare(share, 'Lost', slot);
  return slot ? { ...share, state: 'Started', uid: slot.uid } : share;
}

/**
 * Records what the reports say, before any change to the source is looked at: a run that has finished is closed
 * against an edit that the hub sees in the same decision. Shares only move forwards, so a stale report changes nothing.
 */
export function observeRun(run: Run, members: ReadonlyMap<string, Member>, reports: ReadonlyMap<string, Report>): Run {
  if (!run.shares.some(isActive)) return run;
  const shares = run.shares.map((share) =>
    isActive(share) ? observeShare(run, share, shareReportOf(run, share, reports), members.get(share.cluster)) : share,
  );
  return withOutcome({ ...run, shares });
}
