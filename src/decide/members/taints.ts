import type { Member } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import type { Cluster, Condition, Taint } from '../../api/source/cluster.js';
import { TAINTS, type TimedTaint } from '../../api/source/failover.js';
import type { ClusterTaintPolicy, ConditionMatch } from '../../api/source/taint-policy.js';
import { isoTime } from '../../base/time.js';

/** A cluster's conditions as a ClusterTaintPolicy sees them. A silent cluster's last report is ignored as outdated. */
function conditionsOf({ liveness }: Member, report: Report | undefined): Map<string, Condition['status']> {
  if (liveness === 'Silent') return new Map([['Ready', 'Unknown']]);
  if (!report) return new Map();
  return new Map([
    ['Ready', 'True'],
    ...(report.status.conditions ?? []).map(({ type, status }) => [type, status] as const),
  ]);
}

/**
 * Whether every match holds. An empty list does not hold, and nor does a match on a condition that the cluster lacks.
 */
function allHold(
  matches: readonly ConditionMatch[] = [],
  conditions: ReadonlyMap<string, Condition['status']>,
): boolean {
  return (
    matches.length > 0 &&
    matches.every(({ conditionType, operator, statusValues }) => {
      const status = conditions.get(conditionType);
      return status !== undefined && statusValues.includes(status) === (operator === 'In');
    })
  );
}

const idOf = ({ key, effect }: Pick<Taint, 'key' | 'effect'>): string => `${key}:${effect}`;

/**
 * The taints whose age the ledger records: the Cluster's own NoExecute taints, and those that ClusterTaintPolicies have
 * added. When a policy is removed its taints are removed too, because no edit in git could remove them afterwards.
 */
export function timedTaints(
  cluster: Cluster,
  member: Member,
  report: Report | undefined,
  policies: readonly ClusterTaintPolicy[],
  now: number,
): TimedTaint[] | undefined {
  const before = new Map((member.taints ?? []).map((taint) => [idOf(taint), taint]));
  const stillOwned = (taint: TimedTaint): boolean =>
    policies.some(({ name, taints }) => name === taint.policy && taints.some((each) => idOf(each) === idOf(taint)));
  const taints = new Map([...before].filter(([, taint]) => stillOwned(taint)));
  const conditions = conditionsOf(member, report);
  for (const { name, addOnConditions, removeOnConditions, taints: listed } of policies) {
    for (const taint of listed) {
      const id = idOf(taint);
      if (allHold(removeOnConditions, conditions)) taints.delete(id);
      else if (allHold(addOnConditions, conditions) && !taints.has(id))
        taints.set(id, { ...taint, since: before.get(id)?.since ?? now, policy: name });
    }
  }
  for (const { timeAdded, ...taint } of (cluster.spec.taints ?? []).filter(({ effect }) => effect === 'NoExecute')) {
    taints.set(idOf(taint), {
      ...taint,
      since: timeAdded ? Date.parse(timeAdded) : (before.get(idOf(taint))?.since ?? now),
    });
  }
  return taints.size > 0 ? [...taints].sort().map(([, taint]) => taint) : undefined;
}

/**
 * The taints that the scheduler sees: the Cluster's own, and those that ClusterTaintPolicies have added. A silent
 * cluster gets no taint here, because the scheduler checks liveness separately.
 */
export function taintsOf(cluster: Pick<Cluster, 'spec'>, member: Member | undefined): Taint[] {
  const added = (member?.taints ?? []).filter(({ policy }) => policy !== undefined);
  return [
    ...(cluster.spec.taints ?? []),
    ...added.map(({ since, policy, ...taint }) => ({ ...taint, timeAdded: isoTime(since) })),
  ];
}

/** The taint that Karmada would show for a cluster's liveness. */
export function automaticTaints({ liveness }: Member): Taint[] {
  if (liveness === 'Reporting') return [];
  return [{ key: liveness === 'Silent' ? TAINTS.unreachable : TAINTS.notReady, effect: 'NoSchedule' }];
}
