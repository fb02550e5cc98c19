import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Member, Wait } from '../../../api/ledger/ledger.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import { isLeaving } from './handover.js';

const MESSAGES = {
  Draining:
    'Its share is being withdrawn. The rest is placed once the running pods have finished and the agent has given the count',
  AgentSilent: `Its share is being withdrawn, but the cluster is silent and may still be running it. It waits for the agent, or for ${ANNOTATIONS.jobHandover}: Force`,
  FinishesInPlace: 'An Indexed or work-queue Job that has started finishes where it is',
  NotReporting: 'A Job is given only to a cluster whose agent is reporting',
  Paused: 'It is not started while it is suspended or its parallelism is 0',
  Suspended: 'It is not started while its policy suspends dispatching',
} as const;

export function jobWait(reason: keyof typeof MESSAGES, cluster: string): Wait {
  const starting = ['NotReporting', 'Paused', 'Suspended'].includes(reason);
  return {
    clusters: ClusterSet.of([cluster]),
    gate: starting ? 'JobStart' : 'JobHandover',
    reason,
    message: MESSAGES[reason],
  };
}

export function handoverWaits(
  run: Run,
  members: ReadonlyMap<string, Member>,
  mustLeave: (cluster: string) => boolean,
): Wait[] {
  return run.shares.filter(isActive).flatMap((share) => {
    const { cluster } = share;
    if (isLeaving(share))
      return [jobWait(members.get(cluster)?.liveness === 'Silent' ? 'AgentSilent' : 'Draining', cluster)];
    return mustLeave(cluster) ? [jobWait('FinishesInPlace', cluster)] : [];
  });
}
