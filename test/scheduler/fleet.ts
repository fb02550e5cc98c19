// Calls the scheduler directly, on clusters and results that are short enough for a row of a table.
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { placement as placementSchema } from '../../src/api/source/schemas/placement.js';
import { compareText } from '../../src/base/json.js';
import { CapacityTracker } from '../../src/scheduler/capacity.js';
import { FleetView } from '../../src/scheduler/fleet-view.js';
import { countsByCluster, schedule } from '../../src/scheduler/schedule.js';

/** By name: a Cluster's spec, with its `labels`, its `liveness`, and free `pods` or a whole `status`. */
export function fleetOf(clusters: Record<string, any>): FleetView {
  return new FleetView(
    Object.entries(clusters).map(([name, { labels = {}, liveness = 'Reporting', pods = 100, status, ...spec }]) => ({
      name,
      labels,
      annotations: {},
      liveness,
      spec,
      status: status ?? { resourceSummary: { allocatable: { pods: String(pods) } } },
    })),
  );
}

/** The schedule of a workload that has these replicas now. */
export const runningOn = (counts: Record<string, number>, affinityName = undefined) => ({
  reason: 'Success',
  assignments: Object.entries(counts).map(([name, replicas]) => ({ clusters: ClusterSet.of([name]), replicas })),
  affinityName,
});

/** Ties go by name here, so that a row can be worked out by hand. */
export function scheduleOn(clusters, placement, request = {}) {
  const fleet = fleetOf(clusters);
  return schedule(
    { placement: placementSchema.parse(placement), filters: [], fresh: false, tieBreak: compareText, ...request },
    { fleet, capacity: new CapacityTracker(fleet, () => []) },
  );
}

export const replicasOf = ({ schedule }) => Object.fromEntries(countsByCluster(schedule.assignments));

export const clustersIn = (result) => Object.keys(replicasOf(result)).sort().join(' ');

export const rejectionsOf = ({ rejected }) =>
  Object.fromEntries(rejected.flatMap(({ clusters, reason }) => clusters.names.map((name) => [name, reason])));
