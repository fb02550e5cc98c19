import { ClusterSet } from '../api/ledger/cluster-set.js';
import { fieldValues } from '../api/source/affinity.js';
import { type Taint, tolerates } from '../api/source/cluster.js';
import { TAINTS } from '../api/source/failover.js';
import type { Placement, SpreadConstraint } from '../api/source/policy.js';
import { digest } from '../base/json.js';
import type { FleetCluster, FleetView } from './fleet-view.js';

/** One test that a cluster must pass to be eligible for a resource. */
export interface Filter {
  /** The code that `explain` shows for a cluster that fails this filter. */
  readonly reason: string;
  /** Printed after the cluster's name, as in "edge-1 has stopped reporting". */
  readonly message: string;
  readonly passing: ClusterSet;
  /** Like a NoSchedule taint: a cluster that already runs the resource passes anyway. */
  readonly newOnly?: boolean;
}

export interface Rejection extends Pick<Filter, 'reason' | 'message'> {
  readonly clusters: ClusterSet;
}

/** Each cluster is rejected once, by the first filter that it fails. */
export function applyFilters(
  all: ClusterSet,
  filters: readonly Filter[],
  placed: ClusterSet,
): { eligible: ClusterSet; rejected: Rejection[] } {
  let eligible = all;
  const rejected: Rejection[] = [];
  for (const { reason, message, passing, newOnly } of filters) {
    if (passing === all) continue;
    const clusters = eligible.minus(passing).minus(newOnly ? placed : ClusterSet.EMPTY);
    if (clusters.size > 0) rejected.push({ clusters, reason, message });
    eligible = eligible.minus(clusters);
  }
  return { eligible, rejected };
}

/** The value by which a spread constraint groups a cluster. Clusters that span the same zones form one group. */
export function spreadGroupOf(
  { spreadByField, spreadByLabel }: SpreadConstraint,
  cluster: FleetCluster,
): string | undefined {
  if (spreadByLabel) return Object.hasOwn(cluster.labels, spreadByLabel) ? cluster.labels[spreadByLabel] : undefined;
  if (!spreadByField || spreadByField === 'cluster') return cluster.name;
  return fieldValues(cluster, spreadByField).toSorted().join() || undefined;
}

export const describeSpread = ({ spreadByField, spreadByLabel }: SpreadConstraint): string =>
  spreadByLabel ? `label ${spreadByLabel}` : (spreadByField ?? 'cluster');

const UNREACHABLE: Taint = { key: TAINTS.unreachable, effect: 'NoSchedule' };

/**
 * The filters for a placement's tolerations and spread constraints. A silent cluster is ruled out only when replicas
 * are divided: replicas sent there would run nowhere, whereas a full copy can wait until the cluster returns.
 */
export function placementFilters(fleet: FleetView, placement: Placement, divided: boolean): Filter[] {
  const tolerations = placement.clusterTolerations ?? [];
  const tolerated = (taint: Taint): boolean => tolerations.some((toleration) => tolerates(toleration, taint));
  const filters: Filter[] = [
    {
      reason: 'TaintToleration',
      message: 'has a taint that the policy does not tolerate',
      passing: fleet.where(`tolerated ${digest(tolerations)}`, ({ spec }) => (spec.taints ?? []).every(tolerated)),
      newOnly: true,
    },
  ];
  if (divided && !tolerated(UNREACHABLE)) {
    const passing = fleet.where('not silent', ({ liveness }) => liveness !== 'Silent');
    filters.push({ reason: 'Unreachable', message: 'has stopped reporting', passing, newOnly: true });
  }
  for (const constraint of placement.spreadConstraints ?? []) {
    const by = describeSpread(constraint);
    const passing = fleet.where(`has ${by}`, (cluster) => spreadGroupOf(constraint, cluster) !== undefined);
    filters.push({ reason: 'SpreadConstraint', message: `has no ${by} to spread by`, passing });
  }
  return filters;
}
