import { describeResource } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Member } from '../../../api/ledger/ledger.js';
import { type Run, isActive } from '../../../api/protocol/jobs.js';
import { renderWaits } from '../../model/render-errors.js';
import { type DeclaredWait, defineWaits } from '../../model/waits.js';
import { isLeaving } from './handover.js';

export const jobStartWaits = defineWaits({
  name: 'JobStart',
  summary: 'A cluster is due a share of a Job, and cannot be given it yet.',
  reasons: {
    NotReporting: "The cluster's agent is not reporting.",
    Paused: 'The Job has spec.suspend set, or a parallelism of 0.',
    Suspended: "The Job's policy suspends dispatching to the cluster.",
  },
});

export const jobHandoverWaits = defineWaits({
  name: 'JobHandover',
  summary: 'A share of a Job has to leave its cluster, and the remaining work cannot be placed elsewhere yet.',
  reasons: {
    Draining: 'The share is being withdrawn, and its running pods have yet to finish.',
    AgentSilent: 'The share is being withdrawn, but the cluster is silent and may still be running it.',
    FinishesInPlace: 'An Indexed or work-queue Job cannot be divided, so it finishes where it has started.',
  },
});

export const editedJobWaits = defineWaits({
  name: renderWaits.name,
  summary: 'An edit to a Job cannot be applied.',
  reasons: {
    ImmutableJob: "An immutable part of a placed Job's spec was edited, and no new run was asked for.",
  },
});

export type StartObstacle = keyof typeof jobStartWaits.reasons;

const START_MESSAGES: Record<StartObstacle, string> = {
  NotReporting: "is not started until the cluster's agent is reporting",
  Paused: 'is not started while it is suspended or its parallelism is 0',
  Suspended: 'is not started while its policy suspends dispatching',
};

export function startWait({ resource }: Run, reason: StartObstacle, cluster: string): DeclaredWait {
  return jobStartWaits.wait(
    reason,
    ClusterSet.of([cluster]),
    `${describeResource(resource)} ${START_MESSAGES[reason]}`,
  );
}

const HANDOVER_MESSAGES: Record<keyof typeof jobHandoverWaits.reasons, string> = {
  Draining:
    'is being withdrawn from this cluster. Its remaining completions are placed once the running pods have finished and the agent has reported their count',
  AgentSilent: `is being withdrawn, but the cluster is silent and may still be running it. Wait for the agent, or annotate the Job ${ANNOTATIONS.jobHandover}: Force`,
  FinishesInPlace: 'finishes where it is, because an Indexed or work-queue Job cannot move once it has started',
};

/** A wait for each active share that is being withdrawn, or that should leave its cluster and cannot. */
export function handoverWaits(
  run: Run,
  members: ReadonlyMap<string, Member>,
  mustLeave: (cluster: string) => boolean,
): DeclaredWait[] {
  return run.shares.filter(isActive).flatMap((share) => {
    const { cluster } = share;
    if (!isLeaving(share) && !mustLeave(cluster)) return [];
    const isSilent = members.get(cluster)?.liveness === 'Silent';
    const reason = !isLeaving(share) ? 'FinishesInPlace' : isSilent ? 'AgentSilent' : 'Draining';
    const message = `${describeResource(run.resource)} ${HANDOVER_MESSAGES[reason]}`;
    return jobHandoverWaits.wait(reason, ClusterSet.of([cluster]), message);
  });
}
