import { type Run, type Share, WITHDRAWALS, type Withdrawal, isActive } from '../../../api/protocol/jobs.js';
import type { Report } from '../../../api/protocol/report.js';
import { endShare, shareReportOf } from './observe.js';

export type Handover = 'Drain' | 'Restart' | 'Force';

export interface WithdrawOptions {
  readonly handover: Handover;
  /** Whether the placement no longer allows the cluster, and has somewhere else for the work to go. */
  readonly mustLeave: (cluster: string) => boolean;
  readonly reports: ReadonlyMap<string, Report>;
}

const strength = (withdrawal: Withdrawal | undefined): number => (withdrawal ? WITHDRAWALS.indexOf(withdrawal) : -1);

/** Marks the shares that must leave their clusters. Nothing is placed for them until their agents give a final count. */
export function withdraw(run: Run, { handover, mustLeave, reports }: WithdrawOptions): Run {
  const mark = (share: Share): Share => {
    // A share that finishes where it is, is not on its way out if the cluster comes back into the placement.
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

/** Whether an active share will come back with work left for others. */
export const isLeaving = ({ state, withdraw: mark }: Share): boolean =>
  mark !== undefined && (state === 'Published' || (state === 'Started' && mark !== 'IfUnstarted'));
