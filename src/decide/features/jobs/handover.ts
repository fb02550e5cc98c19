import { type Run, type Share, WITHDRAWALS, type Withdrawal, isActive } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import type { Handover } from './annotations.js';
import { endShare, shareReportOf } from './observe.js';

export interface WithdrawOptions {
  readonly handover: Handover;
  /** Whether the placement no longer allows this cluster, and has another cluster that can take the work. */
  readonly mustLeave: (cluster: string) => boolean;
  readonly reports: ReadonlyMap<string, Report>;
}

const strength = (withdrawal: Withdrawal | undefined): number => (withdrawal ? WITHDRAWALS.indexOf(withdrawal) : -1);

/**
 * Marks the shares that must leave their clusters. Their work is placed again only after the agent has reported a final
 * count, unless the handover is forced.
 */
export function withdraw(run: Run, { handover, mustLeave, reports }: WithdrawOptions): Run {
  const mark = (share: Share): Share => {
    // A share marked `Drain` or `Stop` keeps leaving even if the placement allows its cluster again. A share marked
    // `IfUnstarted` counts as leaving only while the placement still excludes its cluster.
    const leaving = isActive(share) && (mustLeave(share.cluster) || strength(share.withdraw) >= strength('Drain'));
    if (handover === 'Force' && share.state === 'Lost') return { ...share, state: 'Forced' };
    if (!leaving) return share;
    if (/* mutant: forced-handover */ handover === 'Force')
      return endShare(share, 'Forced', shareReportOf(run, share, reports));
    if (run.whole && share.state === 'Started') return share;
    const wanted = run.whole ? 'IfUnstarted' : handover === 'Restart' ? 'Stop' : 'Drain';
    return strength(wanted) > strength(share.withdraw) ? { ...share, withdraw: wanted } : share;
  };
  return { ...run, shares: run.shares.map(mark) };
}

/** Whether an active share is being withdrawn, and will hand back work for other clusters to do. */
export const isLeaving = ({ state, withdraw: mark }: Share): boolean =>
  mark !== undefined && (state === 'Published' || (state === 'Started' && mark !== 'IfUnstarted'));
