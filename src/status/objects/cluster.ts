import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Member } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { Cluster, Condition } from '../../api/source/cluster.js';
import { isoTime } from '../../base/time.js';
import { automaticTaints, taintsOf } from '../../decide/members/taints.js';
import type { FleetStatus } from '../fleet-status.js';
import { type ObjectView, makeCondition } from './object-view.js';

export const NEVER_REPORTED = "The cluster's agent has not reported yet";

export function describeSilence({ stateRepo }: Member): string {
  const server = stateRepo === GATEWAY_REPO ? 'gateway' : 'git host';
  return `The cluster's heartbeats have stopped. Check its agent and its link to the ${server}`;
}

export function describeOverdue({ stateRepo }: Member): string {
  return stateRepo === GATEWAY_REPO
    ? 'No hub has lately confirmed that it hears the clusters at its gateway, so their last reports are not trusted. Check that the hub is running, can push, and can be reached. "gitmada doctor" tests that'
    : "The cluster's heartbeat is overdue, so its last report is not trusted. Check that its agent and the hub are running";
}

/** The Cluster's Ready condition. Its status is Unknown unless the agent has a current report. */
export function readiness(member: Member, fleet: FleetStatus): Condition {
  const { name, liveness } = member;
  const failure = fleet.readFailures.get(name);
  if (failure) return makeCondition('Ready', undefined, failure.reason, failure.message);
  if (liveness === 'Silent') return makeCondition('Ready', undefined, 'ClusterStatusUnknown', describeSilence(member));
  const report = fleet.reportOf(name);
  if (!report) return makeCondition('Ready', undefined, 'ClusterStatusNeverUpdated', NEVER_REPORTED);
  return report.status.conditions?.find(({ type }) => type === 'Ready') ?? makeCondition('Ready', true, 'ClusterReady');
}

export function clusterView(
  cluster: Cluster,
  member: Member,
  fleet: FleetStatus,
  lastHeartbeat: number | undefined,
): ObjectView {
  const { name, labels, annotations, spec } = cluster;
  const report = fleet.reportOf(name);
  const { refusal, agentVersion } = fleet.reports.get(name) ?? {};
  const conditions = [
    readiness(member, fleet),
    ...(report?.status.conditions ?? []).filter(({ type }) => type !== 'Ready'),
    ...(refusal ? [makeCondition('WorkAccepted', false, refusal.reason, refusal.message)] : []),
  ];
  const taints = [...taintsOf(cluster, member), ...automaticTaints(member)];
  const agent = {
    version: agentVersion,
    acceptedSequence: report?.accepted?.sequence,
    lastHeartbeatTime: lastHeartbeat === undefined ? undefined : isoTime(lastHeartbeat),
    pendingDeletions: report?.deletions.length ? report.deletions : undefined,
  };
  return {
    apiVersion: API_VERSIONS.cluster,
    kind: 'Cluster',
    metadata: { name, labels, annotations },
    spec: { syncMode: 'Pull', ...spec, taints: taints.length > 0 ? taints : undefined },
    status: { ...report?.status, conditions, agent },
  };
}
