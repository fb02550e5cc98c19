import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Ledger, Member } from '../../api/ledger/ledger.js';
import type { RolloutRecord } from '../../api/source/rollout.js';
import { shortCommit } from '../../base/words.js';
import { type FleetStatus, describeWorkRefusal } from '../../status/fleet-status.js';
import { describeSourceRefusal } from '../../status/progress/progress.js';
import { GRACE_MS } from './grace.js';
import { NO_CLUSTER, type Problem, type Subject } from './problem.js';

export const commitSubject = (commit: string | undefined): Subject => ({ kind: 'Commit', name: shortCommit(commit) });

export function sourceProblems({ refused }: Ledger): Problem[] {
  if (!refused) return [];
  return [
    {
      event: 'SourceRefused',
      subject: commitSubject(refused.commit),
      clusters: NO_CLUSTER,
      reason: refused.diagnostics[0]?.code ?? 'SourceRefused',
      message: describeSourceRefusal(refused),
      graceMs: 0,
    },
  ];
}

/** A Rollout that waits for a window, or for the reports after a recovery, names the time at which it goes on. */
const needsPerson = ({ state, message = '' }: RolloutRecord): boolean =>
  state === 'Waiting' && !/\d{4}-\d\d-\d\dT\d\d:/.test(message);

export function rolloutProblems({ rollouts }: Ledger): Problem[] {
  return [...rollouts.values()]
    .filter((record) => record.state === 'Halted' || needsPerson(record))
    .map(({ name, revision, state, stageName, message }) => ({
      event: state === 'Halted' ? 'RolloutHalted' : 'RolloutWaiting',
      subject: { kind: 'Rollout', name },
      occasion: revision,
      clusters: NO_CLUSTER,
      reason: state,
      message: `Stage ${stageName}: ${message}`,
      // A new fleet's Rollout waits too, until the first agent reports.
      graceMs: state === 'Halted' ? 0 : GRACE_MS.slow,
    }));
}

export function clusterProblems(fleet: FleetStatus): Problem[] {
  return [...fleet.ledger.members.values()].flatMap((member) => {
    const problem = problemOf(member, fleet);
    const { name } = member;
    return problem ? { ...problem, subject: { kind: 'Cluster', name }, clusters: ClusterSet.of([name]) } : [];
  });
}

function problemOf(
  { name, leaving, liveness }: Member,
  fleet: FleetStatus,
): Omit<Problem, 'subject' | 'clusters'> | undefined {
  if (leaving) {
    const message = 'The cluster has left the source, and deleting its workloads needs approval';
    const needsApproval = { event: 'ApprovalNeeded', reason: 'ClusterLeft', message } as const;
    return leaving.approved ? undefined : { ...needsApproval, graceMs: GRACE_MS.certain };
  }
  const failure = fleet.readFailures.get(name);
  if (failure) return { event: 'ClusterSilent', ...failure, graceMs: GRACE_MS.slow };
  if (liveness === 'Silent') {
    const message = 'The heartbeats have stopped, so nothing is known of the workloads there';
    return { event: 'ClusterSilent', reason: 'Silent', message, graceMs: GRACE_MS.silent };
  }
  const refusal = fleet.reports.get(name)?.refusal;
  const refused = { event: 'WorkloadFailed', reason: 'WorkRefused', graceMs: GRACE_MS.retried } as const;
  return refusal && { ...refused, message: describeWorkRefusal(refusal) };
}
