import { ClusterSet, clustersOf, restrictGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { sum } from '../../base/collections.js';
import type { Decision } from '../../decide/decide.js';
import { deletionApprovalGate } from '../../decide/gates/deletion-approval.js';
import { renderWaits } from '../../decide/model/render-errors.js';
import { changesBetween } from '../../decide/model/work-changes.js';
import { type BindingPair, newWaits } from './comparison.js';
import { deleteHookRisks } from './delete-hook-risks.js';
import { immutableRisks } from './immutable-risks.js';
import { jobRisks } from './job-risks.js';
import { type ResourceRisk, riskOn } from './resource-risk.js';
import type { Risk } from './types.js';

/** The waits of these gates are listed as risks, and so are left out of the plan's waits. */
export const RISKY_GATES: readonly string[] = ['HeldDeletion', 'RenderFailed', 'JobStart'];

const ORDER = [
  'DeleteHooksRun',
  'JobStarts',
  'JobMoves',
  'JobCancelled',
  'ClusterLeaves',
  'Deleted',
  'Recreated',
  'HeldDeletion',
  'DeletedLater',
];

/**
 * The effects that cannot be undone or will not work. Jobs come first, then deletions, then resources that cannot be
 * placed.
 */
export function risksOf(
  pairs: readonly BindingPair[],
  before: Ledger,
  { ledger: after, placements }: Decision,
  reports: ReadonlyMap<string, Report>,
): Risk[] {
  const rank = ({ reason }: Risk): number => (ORDER.includes(reason) ? ORDER.indexOf(reason) : ORDER.length);
  const unmanaged = ClusterSet.of(before.members.keys()).filter(
    (name) => !after.members.has(name) || after.members.get(name)?.leaving?.keepWorkloads === true,
  );
  const ofResources = pairs.flatMap((pair) =>
    [
      ...jobRisks(pair, before, after),
      ...deletionRisks(pair, unmanaged),
      ...immutableRisks(pair, placements.get(pair.key), reports),
      ...placementRisks(pair),
    ].map((found) => ({
      ...found,
      resource: pair.resource,
      clusters: found.clusters.names,
    })),
  );
  return [...departures(before, after), ...deleteHookRisks(before, after), ...ofResources].sort(
    (a, b) => rank(a) - rank(b),
  );
}

function departures(before: Ledger, after: Ledger): Risk[] {
  const clusters = [...before.members.values()]
    .filter(({ name, leaving }) => !leaving && (!after.members.has(name) || after.members.get(name)?.leaving))
    .map(({ name }) => name);
  return clusters.length > 0 ? [{ clusters, reason: 'ClusterLeaves', message: 'Taken out of the fleet' }] : [];
}

/** The clusters from which the resource will be deleted once the gates allow, without anyone having to approve it. */
function clustersToDeleteFrom({ released, target, waits }: Binding): ClusterSet {
  const unapproved = waits.filter((wait) => deletionApprovalGate.matches(wait));
  return clustersOf(released).minus(clustersOf([...target, ...unapproved]));
}

function deletionRisks(pair: BindingPair, unmanaged: ClusterSet): ResourceRisk[] {
  const { before, after } = pair;
  // While a Job keeps the same run, a Work is deleted only when a cluster's share of the run is withdrawn. `jobRisks`
  // already lists each withdrawal as a move, so do not list it again as a deletion.
  const sameRun = after.run !== undefined && after.run === before.run && !after.removed;
  const gone = sameRun ? [] : changesBetween(before.released, after.released).filter(({ to }) => !to);
  const preserved = clustersOf(gone.filter(({ from }) => from?.work.work.preserveOnDeletion));
  const orphaned = ClusterSet.union([preserved, clustersOf(gone).intersect(unmanaged)]);
  const rest = clustersOf(after.target);
  const later = clustersToDeleteFrom(after).minus(clustersToDeleteFrom(before));
  const orphanedLater = clustersOf(
    restrictGroups(after.released, later).filter(({ work }) => work.work.preserveOnDeletion),
  );
  return [
    ...riskOn(
      clustersOf(gone).minus(orphaned),
      'Deleted',
      rest.size > 0 && !after.run ? `Is deleted there, and runs on ${rest.toString()}` : 'Is deleted',
    ),
    ...riskOn(
      ClusterSet.union([orphaned, orphanedLater]),
      'Unmanaged',
      'The object is left running, and is no longer managed',
    ),
    ...riskOn(later.minus(orphanedLater), 'DeletedLater', 'The object is deleted later, once its wait ends'),
    ...newWaits(pair)
      .filter((wait) => deletionApprovalGate.matches(wait))
      .map(({ clusters, message }) => ({ clusters, reason: 'HeldDeletion', message, needsApproval: true })),
  ];
}

function placementRisks(pair: BindingPair): ResourceRisk[] {
  const { before, after } = pair;
  const found: ResourceRisk[] = newWaits(pair)
    .filter((wait) => renderWaits.matches(wait))
    .map(({ clusters, message }) => ({ clusters, reason: 'RenderFailed', message }));
  const { message } = after.schedule ?? {};
  if (message !== undefined && message !== before.schedule?.message)
    found.push({
      clusters: ClusterSet.EMPTY,
      reason: 'Unschedulable',
      message: `The resource cannot be scheduled. ${message}`,
    });
  const total = ({ target }: Binding): number => sum(target.map(({ replicas = 1 }) => replicas));
  if (!after.run && total(before) > 0 && total(after) === 0)
    found.push(...riskOn(clustersOf(after.target), 'ScaledToZero', 'The workload is scaled to no replicas at all'));
  return found;
}
