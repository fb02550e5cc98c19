// What a node has done to a pod, or can no longer do for it.
import { objectsAt, stringAt } from '../../../base/json.js';
import { findCondition, isConditionTrue } from '../../../kinds/status-fields.js';
import type { LiveObject } from '../../../kube/api.js';
import { type Cause, SETTLE_MS, type Wordings, messageIn, sentences, wordingOf } from '../cause.js';
import { lastTransitionOf } from './pod-facts.js';

const NODE_LOST: Cause = { reason: 'NodeLost', message: 'A pod is on a node that is not ready.' };

/** The kubelet's messages have the amounts that were in use, which differ each time. */
const EVICTIONS: Wordings = [
  [/The node was low on resource: ([\w-]+)/, 'The node was low on $1'],
  [/The node had condition: \[([\w ]+)\]/, 'The node had $1'],
  [/Usage of EmptyDir volume "([\w-]+)" exceeds/, 'Volume $1 grew past its sizeLimit'],
  [/ephemeral (?:local )?storage (?:usage exceeds|limit)/, 'The pod used more ephemeral storage than its limit'],
  [/node (?:shutdown|is shutting down)/, 'The node shut down'],
];
const REJECTIONS =
  /^(?:OutOf[\w./-]+|NodeAffinity|NodePorts|UnexpectedAdmissionError|TopologyAffinityError|SysctlForbidden|AppArmor)$/;

/** For a pod in the phase Failed. */
export function evictionCause({ status }: LiveObject): Cause | undefined {
  const reason = stringAt(status, 'reason') ?? '';
  if (reason === 'NodeLost') return NODE_LOST;
  const isRejected = messageIn(status).startsWith('Pod was rejected: ') && /^(?!Evicted$)\w{1,63}$/.test(reason);
  if (isRejected || REJECTIONS.test(reason)) return { reason: 'Evicted', message: `A node rejected a pod: ${reason}.` };
  const disruption = findCondition(status, 'DisruptionTarget');
  if (!['Evicted', 'Terminated', 'NodeShutdown', 'Preempting'].includes(reason) && disruption?.status !== 'True')
    return undefined;
  if (['DeletionByTaintManager', 'DeletionByPodGC'].includes(stringAt(disruption, 'reason') ?? '')) return NODE_LOST;
  return { reason: 'Evicted', message: sentences('A pod was evicted', wordingOf(messageIn(status), EVICTIONS)) };
}

/** When a node stops reporting, its controller clears each pod's Ready condition, and leaves the containers' alone. */
export function lostNodeCause(pod: LiveObject): Cause | undefined {
  if (stringAt(pod, 'status', 'reason') === 'NodeLost') return NODE_LOST;
  const isCleared =
    findCondition(pod.status, 'Ready')?.status === 'False' && isConditionTrue(pod.status, 'ContainersReady');
  if (!isCleared || unmetGates(pod).length > 0) return undefined;
  // A pod looks the same for a moment after its last readiness gate has opened.
  return { ...NODE_LOST, dueAt: lastTransitionOf(pod) + SETTLE_MS };
}

export function unmetGates(pod: LiveObject): string[] {
  const gates = objectsAt(pod, 'spec', 'readinessGates').flatMap((gate) => stringAt(gate, 'conditionType') ?? []);
  return gates.filter((gate) => !isConditionTrue(pod.status, gate));
}
