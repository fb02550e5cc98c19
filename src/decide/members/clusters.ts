import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Member } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import { TAINTS } from '../../api/source/failover.js';
import { compareText } from '../../base/json.js';
import { FleetView } from '../../scheduler/fleet-view.js';
import { matchesAffinity } from '../../api/source/affinity.js';
import type { FleetHealth } from '../features/failover/causes.js';
import type { Grants } from '../model/approvals.js';
import type { DecisionInputs } from '../model/inputs.js';
import { currentReports, nextMembers } from './members.js';
import { taintsOf, timedTaints } from './taints.js';

/** The clusters, as one decision finds them. */
export interface Clusters {
  readonly members: ReadonlyMap<string, Member>;
  /** Only those of the present memberships. */
  readonly reports: ReadonlyMap<string, Report>;
  readonly fleet: FleetView;
  readonly health: FleetHealth;
  /** Of those that have left the source: the ones to be drained, and the ones that are let go with whatever they run. */
  readonly leaving: ClusterSet;
  readonly abandoned: ClusterSet;
}

export function surveyClusters(inputs: DecisionInputs, grants: Grants): Clusters {
  const { source, ledger, offline, now, heartbeatStates: pulses = new Map() } = inputs;
  const members = nextMembers({
    ledger,
    clusters: source.clusters,
    reports: inputs.reports,
    pulses,
    grants,
    settings: source.fleet,
    repo: inputs.repo,
  });
  const reports = currentReports({ ...ledger, members }, inputs.reports);
  // The last one wins, and moving a file must not change which that is.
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

  const draining = fleet.where(
    'draining',
    ({ spec }) => spec.taints?.some(({ key }) => key === TAINTS.draining) ?? false,
  );
  const tainted = fleet.where(
    'NoExecute',
    ({ spec }) => spec.taints?.some(({ effect }) => effect === 'NoExecute') ?? false,
  );
  const troubled = ClusterSet.union([draining, tainted, fleet.withLiveness('Silent')]);
  const departed = ClusterSet.of(ledger.members.keys()).minus(fleet.all);
  const abandoned = departed.filter((name) => !members.has(name) || members.get(name)?.leaving?.keepWorkloads === true);
  return {
    members,
    reports,
    fleet,
    health: { members, pulses, draining, troubled, now },
    leaving: departed.minus(abandoned),
    abandoned,
  };
}
