import { describeKey } from '../../api/kubernetes/identity.js';
import { numberAt } from '../../base/json.js';
import type { LiveObject } from '../../kube/api.js';
import { notApplied } from '../apply/results.js';
import type { Handler } from './handler.js';

/** An agent that is not ready this long after its start may never be, and must still be able to apply its own fix. */
const STARTUP_MS = 120_000;

/**
 * Delays a change to the agent's own Deployment while that change would stop the running agent. If a Deployment is
 * changed during a stalled rollout, Kubernetes makes room by removing the oldest pod that is not available. For
 * `minReadySeconds` after a restart, that is the one pod that works.
 */
export function sparingOwnPod(handler: Handler): Handler {
  return {
    ...handler,
    async prepare(desired, context) {
      const { namespace, clock } = context.options;
      const prepared = await handler.prepare(desired, context);
      if (desired.address.namespace !== namespace || !('run' in prepared)) return prepared;
      const live = await context.kube.get(desired.address);
      if (!live || !isRollingOut(live) || numberAt(live, 'status', 'availableReplicas')) return prepared;
      if (!numberAt(live, 'status', 'readyReplicas') && clock.elapsed() > STARTUP_MS) return prepared;
      const message = `Changes to ${describeKey(desired.key)} wait until one of its pods is available, so that the running agent is not stopped.`;
      return notApplied(desired, 'Waiting', message, prepared.before);
    },
  };
}

function isRollingOut(live: LiveObject): boolean {
  const count = (field: string): number => numberAt(live, 'status', field) ?? 0;
  const isUnseen = count('observedGeneration') !== live.metadata.generation;
  return count('replicas') > (isUnseen ? 0 : count('updatedReplicas'));
}
