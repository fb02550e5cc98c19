import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { type Run, type Share, isActive } from '../../api/protocol/jobs.js';
import { groupBy } from '../../base/collections.js';
import { plural } from '../../base/words.js';
import { findRunIn } from '../../decide/features/jobs/past-runs.js';
import { jobStartWaits } from '../../decide/features/jobs/waits.js';
import { type BindingPair, newWaits } from './comparison.js';
import { type ResourceRisk, riskOn } from './resource-risk.js';
import type { Risk } from './types.js';

/** The shares of a Job that the change starts, moves or stops, now or once a wait ends. */
export function jobRisks(pair: BindingPair, before: Ledger, after: Ledger): ResourceRisk[] {
  const shares = [...new Set([pair.before.run, pair.after.run])].flatMap((id = '') => {
    const run = after.runs.get(id) ?? findRunIn(before.runs.get(id), after);
    const shareKey = ({ cluster, ordinal }: Share): string => `${cluster} ${ordinal}`;
    const earlier = new Map(before.runs.get(id)?.shares.map((share) => [shareKey(share), share]));
    return (run?.shares ?? []).flatMap((share) => {
      const risk = run && shareRisk(run, share, earlier.get(shareKey(share)));
      return risk ? [{ ...risk, cluster: share.cluster }] : [];
    });
  });
  const now = [...groupBy(shares, ({ message }) => message)].flatMap(([message, same]) =>
    riskOn(ClusterSet.of(same.map(({ cluster }) => cluster)), same[0]?.reason ?? '', message),
  );
  // If the Job gets a new run, all its waits are new, even those that the previous run also had.
  const waits = pair.before.run === pair.after.run ? newWaits(pair) : pair.after.waits;
  const later = groupBy(
    waits.filter((wait) => jobStartWaits.matches(wait)),
    ({ message }) => message,
  );
  return [
    ...now,
    ...[...later].map(([why, same]) => ({
      clusters: clustersOf(same),
      reason: 'JobStarts',
      message: `The Job starts later. ${why}`,
    })),
  ];
}

const WITHDRAWALS = {
  IfUnstarted: 'unless it has started',
  Drain: 'once its running pods have finished',
  Stop: 'and its running pods are stopped',
};

function shareRisk(run: Run, share: Share, earlier: Share | undefined): Pick<Risk, 'reason' | 'message'> | undefined {
  const { completions, parallelism, state, withdraw } = share;
  if (!earlier) {
    const size = run.whole ? 'whole' : `with ${plural(completions, 'completion')}`;
    return isActive(share)
      ? { reason: 'JobStarts', message: `The Job starts ${size}, ${parallelism} at a time` }
      : undefined;
  }
  if (!isActive(earlier)) return undefined;
  if (state === 'Cancelled') return { reason: 'JobCancelled', message: 'The Job is stopped before it has finished' };
  if (state === 'Forced')
    return { reason: 'JobMoves', message: 'The Job is withdrawn by force, so some of its pods may run twice' };
  if (state === 'Lost')
    return {
      reason: 'JobCancelled',
      message:
        "The hub stops waiting for this cluster's share of the Job and marks it Lost, because it cannot tell how much ran",
    };
  if (withdraw && withdraw !== earlier.withdraw)
    return { reason: 'JobMoves', message: `The cluster's share is withdrawn, ${WITHDRAWALS[withdraw]}` };
  return undefined;
}
