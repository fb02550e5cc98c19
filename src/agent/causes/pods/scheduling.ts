import { objectsAt, stringAt } from '../../../base/json.js';
import { stableMessage } from '../../../kinds/stable-message.js';
import { findCondition } from '../../../kinds/status-fields.js';
import { type Cause, SECOND, messageIn, sentences, timeAt } from '../cause.js';
import { latestEvent } from '../events.js';
import { claimCause, provisioningCause } from './claims.js';
import { type PodFacts, withoutPodName } from './pod-facts.js';

/** Long enough for a node autoscaler to notice the pod, and for a replaced pod to make room. */
const SCHEDULING_MS = 15 * SECOND;
/** With these Events, the Cluster Autoscaler and Karpenter say that a node is on its way. */
const NODE_IS_COMING = ['TriggeredScaleUp', 'Nominated'];

/** For a pod that has no node. */
export function schedulingCause(facts: PodFacts): Cause | undefined {
  const { pod, events, patienceMs } = facts;
  const createdAt = timeAt(pod.metadata, 'creationTimestamp');
  const gates = objectsAt(pod, 'spec', 'schedulingGates').map((gate) => stringAt(gate, 'name'));
  if (gates.length > 0) {
    const message = sentences(stableMessage(`A pod waits for the scheduling gate ${gates.sort().join(', ')}`));
    return { reason: 'SchedulingGated', message, dueAt: createdAt + SCHEDULING_MS };
  }
  const condition = findCondition(pod.status, 'PodScheduled');
  const text = condition?.status === 'False' ? messageIn(condition) : '';
  // A claim that waits for its first consumer is unbound because the pod has no node, and not the other way round.
  const claim =
    text === '' || /PersistentVolumeClaim|VolumeBinding|persistent volumes to bind/i.test(text)
      ? claimCause(facts)
      : undefined;
  if (claim || text === '') return claim;
  if (text.includes('unbound immediate PersistentVolumeClaims'))
    return provisioningCause('A PersistentVolumeClaim', createdAt);

  const isRoomComing =
    stringAt(pod, 'status', 'nominatedNodeName') ??
    latestEvent(events, ({ reason }) => NODE_IS_COMING.includes(reason));
  return {
    reason: 'Unschedulable',
    message: sentences(
      stableMessage(`No node can take a pod: ${schedulerCauses(withoutPodName(text, pod)).join('; ')}`),
    ),
    dueAt: createdAt + (isRoomComing ? patienceMs : SCHEDULING_MS),
    needsEvents: true,
  };
}

/**
 * The scheduler writes "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) had untolerated taint {a: b}. preemption:
 * …", sorted by the counts. What follows the first full stop is about making room, and no cause.
 */
function schedulerCauses(text: string): string[] {
  const tally = /^0\/\d+ nodes are (?:un)?available: (.*?)(?:\.+ |\.*$)/.exec(text)?.[1];
  if (tally === undefined) return [text.replace(/\bnode "[^"]*"/g, 'a node')];
  const causes = tally.split(/, (?=\d+ )/).map((cause) =>
    cause
      .replace(/^\d+ /, '')
      .replace(/^node\(s\) (?:were )?/, 'nodes ')
      .replace('had volume node affinity conflict', "didn't match PersistentVolume's node affinity")
      .replace(/\{([^:}]*): [^}]*\}(?:, that the pod didn't tolerate)?/, '$1'),
  );
  const own = causes.filter((cause) => !isBystander(cause));
  return [...new Set(own.length > 0 ? own : causes)].sort();
}

/**
 * Nodes that were never meant for the pod, such as a control plane, or all but one for a DaemonSet's pod. They differ
 * between clusters, and matter only if no other node is left. Newer schedulers do not say which taint a node has.
 */
function isBystander(cause: string): boolean {
  return /didn't match Pod's node affinity|didn't satisfy plugin\(s\) \[NodeAffinity\]|filtered out by the prefilter|taint\(s\)|taint node-role\.kubernetes\.io\/|taint (?:CriticalAddonsOnly|ToBeDeletedByClusterAutoscaler)/.test(
    cause,
  );
}
