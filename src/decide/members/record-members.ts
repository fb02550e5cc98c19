import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { DecisionInputs } from '../model/inputs.js';
import type { StageEffects } from '../model/stage.js';
import type { ObservedClusters } from './clusters.js';
import { currentReports } from './members.js';

/** Records the members for the next ledger, now that it is known which Works each of them gets. */
export function recordMembers(
  { ledger, reports }: DecisionInputs,
  { members, leaving, abandoned }: ObservedClusters,
  bindings: Ledger['bindings'],
): StageEffects {
  const clustersWithWorks = (each: Ledger['bindings']): ClusterSet =>
    leaving.size + abandoned.size === 0
      ? ClusterSet.EMPTY
      : clustersOf([...each.values()].flatMap(({ released }) => released));
  const [hasWorks, hadWorks] = [clustersWithWorks(bindings), clustersWithWorks(ledger.bindings)];
  const current = currentReports(ledger, reports);

  /** A cluster that has left is dropped once its agent has reported an empty work branch and no pending deletions. */
  const afterLeaving = (member: Member): Member | undefined => {
    const { name, liveness } = member;
    if (!member.leaving || hasWorks.has(name)) return member;
    if (member.leaving.emptied) {
      const report = current.get(name);
      return report && report.deletions.length === 0 && [...report.works].length === 0 ? undefined : member;
    }
    const wasNeverUsed =
      liveness === 'NeverReported' &&
      /* mutant: never-had-works */ !member.hadWorks &&
      !hadWorks.has(name) &&
      !reports.has(name);
    // Raising `since` makes earlier reports stop counting, so only a report about the empty branch can confirm it.
    return wasNeverUsed
      ? undefined
      : { ...member, since: ledger.sequence + 1, leaving: { ...member.leaving, emptied: true } };
  };

  const remaining = withHadWorks(members, bindings).flatMap((member) => afterLeaving(member) ?? []);
  return { records: { members: new Map(remaining.map((member) => [member.name, member])) } };
}

/** Sets `hadWorks` on the members that get a Work before they have reported. */
function withHadWorks(members: Ledger['members'], bindings: Ledger['bindings']): Member[] {
  const isUnmarked = ({ liveness, hadWorks }: Member): boolean => liveness === 'NeverReported' && !hadWorks;
  let idle = ClusterSet.of([...members.values()].filter(isUnmarked).map(({ name }) => name));
  for (const { released } of bindings.values()) {
    if (idle.size === 0) break;
    idle = idle.minus(clustersOf(released));
  }
  return [...members.values()].map((each) =>
    isUnmarked(each) && !idle.has(each.name) ? { ...each, hadWorks: true } : each,
  );
}
