// Where a problem that was announced is over. That takes evidence: a cluster that is silent, or is still rolling out,
// is in neither result.
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { isAboutRun } from '../../api/protocol/health-state.js';
import type { FleetStatus } from '../../status/fleet-status.js';
import type { StatusGroup } from '../../status/progress/placement-status.js';
import type { ResourceStatus } from '../../status/progress/resource-status.js';
import { NO_CLUSTER } from './problem.js';

export interface Ending {
  readonly recovered: ClusterSet;
  /** The clusters that no longer have the resource, or have left the fleet. */
  readonly removed: ClusterSet;
}

export const NOT_OVER: Ending = { recovered: ClusterSet.EMPTY, removed: ClusterSet.EMPTY };

/** `statuses` has one entry for most resources, one for each Job of a fleet CronJob, and none for a removed resource. */
export function workloadEnding(fleet: FleetStatus, statuses: readonly ResourceStatus[], clusters: ClusterSet): Ending {
  const groups = statuses.flatMap(({ groups }) => groups);
  const healthy = healthyInLatest(fleet, statuses);
  const isUnscheduled = groups.some((group) => group.clusters.size === 0);
  const whole = clusters.intersect(NO_CLUSTER);
  const removed = clusters.minus(NO_CLUSTER).minus(clustersOf(groups));
  return {
    recovered: ClusterSet.union([
      clusters.intersect(healthy),
      healthy.size > 0 && !isUnscheduled ? whole : ClusterSet.EMPTY,
    ]),
    removed: ClusterSet.union([
      removed.filter((name) => isKnownToBeGone(fleet, name)),
      groups.length === 0 ? whole : ClusterSet.EMPTY,
    ]),
  };
}

/**
 * After a recovery of the ledger, a cluster's leftover objects are unknown until it reports. A cluster that leaves keeps
 * its workloads until that is approved.
 */
function isKnownToBeGone(fleet: FleetStatus, name: string): boolean {
  const member = fleet.ledger.members.get(name);
  return !member || (member.leaving ? Boolean(member.leaving.approved) : isReporting(fleet, name));
}

/** Of a fleet CronJob's runs, the newest that is no longer under way counts. An older success proves nothing. */
function healthyInLatest(fleet: FleetStatus, statuses: readonly ResourceStatus[]): ClusterSet {
  const createdAt = ({ binding }: ResourceStatus): number => fleet.runOf(binding)?.createdAt ?? 0;
  let [healthy, decided] = [ClusterSet.EMPTY, ClusterSet.EMPTY];
  for (const status of statuses.toSorted((a, b) => createdAt(b) - createdAt(a))) {
    const own = ClusterSet.union(status.groups.map((it) => healthyIn(fleet, status, it)));
    const settled = status.groups.filter(({ state }) => state !== 'Pending' && state !== 'Progressing');
    healthy = ClusterSet.union([healthy, own.minus(decided)]);
    decided = ClusterSet.union([decided, clustersOf(settled)]);
  }
  return healthy;
}

/** While a gate holds a change, the status shows the hold. The version that the cluster runs may still be healthy. */
function healthyIn(fleet: FleetStatus, { key, binding }: ResourceStatus, { state, clusters }: StatusGroup): ClusterSet {
  if (/* mutant: recovered */ state === 'Healthy') return clusters;
  if (state !== 'Held' || !binding) return ClusterSet.EMPTY;
  const healthy = fleet.items(binding).filter(({ applied, health }) => applied && health === 'Healthy');
  return clusters
    .intersect(ClusterSet.of(healthy.map(({ clusterName }) => clusterName)))
    .filter((name) => !isAboutRun(fleet.reportOf(name)?.works.get(key) ?? {}));
}

export function clusterEnding(fleet: FleetStatus, clusters: ClusterSet): Ending {
  return { recovered: clusters.filter((name) => isReporting(fleet, name)), removed: clusters.minus(fleet.clusters) };
}

const isReporting = (fleet: FleetStatus, name: string): boolean =>
  fleet.clusters.has(name) && fleet.ledger.members.get(name)?.liveness === 'Reporting' && !fleet.readFailures.has(name);
