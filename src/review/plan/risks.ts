import { ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import { type Run, type Share, isActive } from '../../api/protocol/jobs.js';
import { groupBy, sum } from '../../base/collections.js';
import { findRunIn } from '../../decide/features/jobs/past-runs.js';
import { changesBetween } from '../../decide/model/pending-changes.js';
import { type BindingPair, newWaits } from './comparison.js';
import type { Risk } from './types.js';

interface Found extends Omit<Risk, 'resource' | 'clusters'> {
  readonly clusters: ClusterSet;
}

/** Gates whose waits are told as risks, and not again as waits. */
export const RISKY_GATES: readonly string[] = ['HeldDeletion', 'RenderFailed', 'JobStart'];

const ORDER = ['JobStarts', 'JobMoves', 'JobCancelled', 'ClusterLeaves', 'Deleted', 'HeldDeletion', 'DeletedLater'];

/** What cannot be undone or will not work: Jobs first, then deletions, then what cannot be placed. */
export function risksOf(pairs: readonly BindingPair[], before: Ledger, after: Ledger): Risk[] {
  const rank = ({ reason }: Risk): number => (ORDER.includes(reason) ? ORDER.indexOf(reason) : ORDER.length);
  const unmanaged = ClusterSet.of(before.members.keys()).filter(
    (name) => !after.members.has(name) || after.members.get(name)?.leaving?.keepWorkloads === true,
  );
  const ofResources = pairs.flatMap((pair) =>
    [...jobRisks(pair, before, after), ...deletionRisks(pair, unmanaged), ...placementRisks(pair)].map((found) => ({
      ...found,
      resource: pair.resource,
      clusters: found.clusters.names,
    })),
  );
  return [...departures(before, after), ...ofResources].sort((a, b) => rank(a) - rank(b));
}

const where = (clusters: ClusterSet, reason: string, message: string): Found[] =>
  clusters.size > 0 ? [{ clusters, reason, message }] : [];

function departures(before: Ledger, after: Ledger): Risk[] {
  const clusters = [...before.members.values()]
    .filter(({ name, leaving }) => !leaving && (!after.members.has(name) || after.members.get(name)?.leaving))
    .map(({ name }) => name);
  return clusters.length > 0 ? [{ clusters, reason: 'ClusterLeaves', message: 'Taken out of the fleet' }] : [];
}

function jobRisks(pair: BindingPair, before: Ledger, after: Ledger): Found[] {
  const shares = [...new Set([pair.before.run, pair.after.run])].flatMap((id = '') => {
    const run = after.runs.get(id) ?? findRunIn(before.runs.get(id), after);
    const slot = ({ cluster, ordinal }: Share): string => `${cluster} ${ordinal}`;
    const earlier = new Map(before.runs.get(id)?.shares.map((share) => [slot(share), share]));
    return (run?.shares ?? []).flatMap((share) => {
      const fate = run && fateOf(run, share, earlier.get(slot(share)));
      return fate ? [{ ...fate, cluster: share.cluster }] : [];
    });
  });
  const now = [...groupBy(shares, ({ message }) => message)].flatMap(([message, same]) =>
    where(ClusterSet.of(same.map(({ cluster }) => cluster)), same[0]?.reason ?? '', message),
  );
  // A new run waits anew, even where the one before it did too.
  const waits = pair.before.run === pair.after.run ? newWaits(pair) : pair.after.waits;
  const later = groupBy(
    waits.filter(({ gate }) => gate === 'JobStart'),
    ({ message }) => message,
  );
  return [
    ...now,
    ...[...later].map(([why, same]) => ({
      clusters: clustersOf(same),
      reason: 'JobStarts',
      message: `Starts later. ${why}`,
    })),
  ];
}

const WITHDRAWALS = {
  IfUnstarted: 'unless it has started',
  Drain: 'once its running pods have finished',
  Stop: 'and its running pods are stopped',
};

function fateOf(run: Run, share: Share, earlier: Share | undefined): Pick<Risk, 'reason' | 'message'> | undefined {
  const { completions, parallelism, state, withdraw } = share;
  if (!earlier) {
    const size = run.whole ? 'whole' : `with ${completions} completion${completions === 1 ? '' : 's'}`;
    return isActive(share) ? { reason: 'JobStarts', message: `Starts ${size}, ${parallelism} at a time` } : undefined;
  }
  if (!isActive(earlier)) return undefined;
  if (state === 'Cancelled') return { reason: 'JobCancelled', message: 'Is stopped before it has finished' };
  if (state === 'Forced') return { reason: 'JobMoves', message: 'Is taken back by force, so some of it may run twice' };
  if (state === 'Lost') return { reason: 'JobCancelled', message: 'Its share is given up as lost' };
  if (withdraw && withdraw !== earlier.withdraw)
    return { reason: 'JobMoves', message: `Its share is taken back, ${WITHDRAWALS[withdraw]}` };
  return undefined;
}

/** Clusters that are to lose the resource as soon as the gates allow, with no approval outstanding. */
function doomed({ released, target, waits }: Binding): ClusterSet {
  const asking = waits.filter(({ gate }) => gate === 'HeldDeletion');
  return clustersOf(released).minus(clustersOf([...target, ...asking]));
}

function deletionRisks(pair: BindingPair, unmanaged: ClusterSet): Found[] {
  const { before, after } = pair;
  // Within one run, only shares that were handed back go, and those are told as moves.
  const sameRun = after.run !== undefined && after.run === before.run && !after.removed;
  const gone = sameRun ? [] : changesBetween(before.released, after.released).filter(({ to }) => !to);
  const preserved = clustersOf(gone.filter(({ from }) => from?.work.work.preserveOnDeletion));
  const left = ClusterSet.union([preserved, clustersOf(gone).intersect(unmanaged)]);
  const rest = clustersOf(after.target);
  const later = doomed(after).minus(doomed(before));
  const keptLater = clustersOf(
    restrictGroups(after.released, later).filter(({ work }) => work.work.preserveOnDeletion),
  );
  return [
    ...where(
      clustersOf(gone).minus(left),
      'Deleted',
      rest.size > 0 && !after.run ? `Is deleted there, and runs on ${rest.toString()}` : 'Is deleted',
    ),
    ...where(ClusterSet.union([left, keptLater]), 'Unmanaged', 'Is left running, and no longer managed'),
    ...where(later.minus(keptLater), 'DeletedLater', 'Is removed once what it waits for has happened'),
    ...newWaits(pair)
      .filter(({ gate }) => gate === 'HeldDeletion')
      .map(({ clusters, message }) => ({ clusters, reason: 'HeldDeletion', message, needsApproval: true })),
  ];
}

function placementRisks(pair: BindingPair): Found[] {
  const { before, after } = pair;
  const found: Found[] = newWaits(pair)
    .filter(({ gate }) => gate === 'RenderFailed')
    .map(({ clusters, message }) => ({ clusters, reason: 'RenderFailed', message }));
  const { message } = after.schedule ?? {};
  if (message !== undefined && message !== before.schedule?.message)
    found.push({ clusters: ClusterSet.EMPTY, reason: 'Unschedulable', message: `Cannot be scheduled. ${message}` });
  const total = ({ target }: Binding): number => sum(target.map(({ replicas = 1 }) => replicas));
  if (!after.run && total(before) > 0 && total(after) === 0)
    found.push(...where(clustersOf(after.target), 'ScaledToZero', 'Is scaled to no replicas at all'));
  return found;
}
