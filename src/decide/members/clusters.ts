import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import { compareText } from '../../base/json.js';
import { FleetView } from '../../scheduler/fleet-view.js';
import type { DecisionInputs } from '../model/inputs.js';
import type { Grants } from '../model/requests.js';
import { type AgentSupport, agentSupportOf } from './agent-features.js';
import { type HeartbeatState, currentReports, nextMembers } from './members.js';
import { taintsOf, timedTaints } from './taints.js';

/** The deletions that are approved in this decision. */
export type ApprovedDeletions = Pick<Grants, 'resources' | 'clusters'>;

/** The state of the clusters at the start of a pass. */
export interface ObservedClusters {
  /** Every cluster that has a work branch, including those that have left the source. */
  readonly members: ReadonlyMap<string, Member>;
  /** Each cluster's report, unless it dates from before the cluster last joined. See `currentReports`. */
  readonly reports: ReadonlyMap<string, Report>;
  /** The clusters in the source, as the scheduler sees them. */
  readonly fleet: FleetView;
  /** The clusters in the source whose agents are reporting. */
  readonly reporting: ClusterSet;
  /**
   * The reporting clusters whose last report a hub may have lost. Nothing may go ahead on their health until their
   * agents have confirmed it.
   */
  readonly unconfirmed: ClusterSet;
  /** Clusters that have left the source and are to be emptied. */
  readonly leaving: ClusterSet;
  /** Clusters that have left the source and keep their objects. Their Works are dropped, and nothing is deleted. */
  readonly abandoned: ClusterSet;
  readonly approved: ApprovedDeletions;
  readonly agents: AgentSupport;
}

/** Works out which clusters have joined, left, fallen silent or come back, and which taints they have. */
export function observeClusters(inputs: DecisionInputs, grants: Grants): ObservedClusters {
  const { source, ledger, offline, now, heartbeatStates = new Map<string, HeartbeatState>() } = inputs;
  const members = nextMembers({ ...inputs, heartbeatStates, grants });
  const reports = currentReports({ ...ledger, members }, inputs.reports);
  // If one ClusterTaintPolicy adds a taint and another removes it, the later one wins. Sort them by name, so that the
  // result does not depend on which files they are in.
  const taintPolicies = source.taintPolicies.toSorted((a, b) => compareText(a.name, b.name));
  const fleet = new FleetView(
    source.clusters.map((cluster) => {
      const known = members.get(cluster.name) as Member;
      const policies = taintPolicies.filter(({ targetClusters = {} }) => matchesAffinity(targetClusters, cluster));
      const member = { ...known, taints: timedTaints(cluster, known, reports.get(cluster.name), policies, now) };
      members.set(cluster.name, member);
      return {
        ...cluster,
        spec: { ...cluster.spec, taints: taintsOf(cluster, member) },
        status: offline ? cluster.status : reports.get(cluster.name)?.status,
        liveness: offline ? 'Reporting' : member.liveness,
      };
    }),
  );

  const departed = ClusterSet.of(ledger.members.keys()).minus(fleet.all);
  const abandoned = departed.filter((name) => !members.has(name) || members.get(name)?.leaving?.keepWorkloads === true);
  const leaving = departed.minus(abandoned);
  // An approval normally counts for one decision. The approval to empty a leaving cluster is stored on the member, so
  // that it also covers Works that can only be deleted later, such as a Job that is still running.
  const approvedToLeave = leaving.filter((name) => members.get(name)?.leaving?.approved === true);
  const approved = { resources: grants.resources, clusters: ClusterSet.union([grants.clusters, approvedToLeave]) };
  const reporting = fleet.withLiveness('Reporting');
  const unconfirmed = reporting.filter((name) => heartbeatStates.get(name)?.mayHaveLostReport === true);
  const agents = agentSupportOf(members, inputs.reports);
  return { members, reports, fleet, reporting, unconfirmed, leaving, abandoned, approved, agents };
}
