import { objectAt, stringAt } from '../../../base/json.js';
import { stableMessage } from '../../../kinds/stable-message.js';
import { isConditionTrue } from '../../../kinds/status-fields.js';
import { type Cause, compareCauses, sentences, timeAt } from '../cause.js';
import { containerCause } from './containers.js';
import { evictionCause, lostNodeCause, unmetGates } from './nodes.js';
import { type PodFacts, containersOf, hasEnded, isScheduled, phaseOf } from './pod-facts.js';
import { startupAllowanceMs } from './probes.js';
import { schedulingCause } from './scheduling.js';
import { setupCause } from './setup.js';

/**
 * What is wrong with a pod. One that is merely starting or stopping has a cause too, which is not due yet, so that no
 * pod can stay unready without a reason. Undefined for a pod that is fine.
 */
export function podCause(facts: PodFacts): Cause | undefined {
  const { pod, isBatch } = facts;
  const lost = hasEnded(pod) ? undefined : lostNodeCause(pod);
  if (lost) return lost;
  // The Job controller deletes the pods of a Job that has failed, and they may still show why.
  if (pod.metadata.deletionTimestamp && !isBatch) return stoppingCause(facts);
  if (phaseOf(pod) === 'Succeeded') return undefined;
  if (phaseOf(pod) === 'Failed') return evictionCause(pod) ?? causeInContainers(facts);
  if (!isScheduled(pod)) {
    const scheduler = stringAt(pod, 'spec', 'schedulerName') ?? 'default-scheduler';
    return schedulingCause(facts) ?? stuck(facts, `The scheduler ${scheduler} has not placed a pod`);
  }
  return causeInContainers(facts) ?? (isConditionTrue(pod.status, 'Ready') ? undefined : startingCause(facts));
}

function causeInContainers(facts: PodFacts): Cause | undefined {
  const causes = containersOf(facts.pod).flatMap((container) => containerCause(container, facts) ?? []);
  return causes.toSorted((a, b) => compareCauses(a, b, facts.now))[0];
}

function startingCause(facts: PodFacts): Cause | undefined {
  const { pod, isBatch } = facts;
  const containers = containersOf(pod);
  const running = containers.filter(({ status }) => objectAt(status, 'state', 'running'));
  if (running.length === 0) {
    const step = containers.length > 0 ? "A pod's containers have not been created" : "A pod's node has not started it";
    return setupCause(facts) ?? { ...stuck(facts, step), needsEvents: true };
  }
  if (isBatch) return undefined;
  const slow = running.find(({ status, isInit }) => isInit || status.ready !== true);
  if (slow) {
    const since = timeAt(slow.status, 'state', 'running', 'startedAt') + startupAllowanceMs(slow);
    return stuck(facts, `${slow.title} ${slow.isInit ? 'has not finished' : 'is running, but not ready'}`, since);
  }
  const [gate] = unmetGates(pod);
  return stuck(facts, gate ? `A pod waits for the readiness gate ${gate}` : "A pod's containers have not been created");
}

/** `deletionTimestamp` is the end of the grace period. */
function stoppingCause(facts: PodFacts): Cause {
  const { metadata } = facts.pod;
  const finalizers = metadata.finalizers?.toSorted().join(', ');
  const step = sentences(
    'A pod does not finish terminating',
    finalizers ? `The pod has the finalizers ${finalizers}` : 'Check its node',
  );
  return stuck(facts, step, timeAt(metadata, 'deletionTimestamp'));
}

function stuck({ pod, patienceMs }: PodFacts, step: string, since = timeAt(pod.metadata, 'creationTimestamp')): Cause {
  return { reason: 'PodsStuck', message: sentences(stableMessage(step)), dueAt: since + patienceMs };
}
