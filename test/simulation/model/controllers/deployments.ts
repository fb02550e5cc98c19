import type { LiveObject } from '../../../../src/kube/api.js';
import type { ApiServer } from '../server.js';
import { same } from '../values.js';
import { type Controller, isTerminating } from './controller.js';

/**
 * Updates only a Deployment's status, and creates no ReplicaSets or pods. One step observes a new generation, and the
 * next makes the replicas ready or, with a progress deadline of one second, gives up on those that are not.
 */
export function deploymentController(server: ApiServer, isHealthy: (deployment: LiveObject) => boolean): Controller {
  const templates = new Map<string, unknown>();
  return {
    name: 'deployment',
    subjects: () => server.storage.ofKind('Deployment.apps').values(),
    plan(deployment) {
      if (isTerminating(deployment)) return undefined;
      const { metadata, spec, status } = deployment;
      const isSeen = status.observedGeneration === metadata.generation;
      const was = status.availableReplicas ?? 0;
      const surviving = () => (same(templates.get(metadata.uid), spec.template) ? Math.min(was, spec.replicas) : 0);
      const available = !isHealthy(deployment) ? 0 : isSeen ? spec.replicas : surviving();
      const givesUp = isSeen && available < spec.replicas && spec.progressDeadlineSeconds === 1;
      if (isSeen && available === was && givesUp === Boolean(status.conditions)) return undefined;
      const next = {
        observedGeneration: metadata.generation,
        replicas: spec.replicas || null,
        updatedReplicas: spec.replicas || null,
        readyReplicas: available || null,
        availableReplicas: available || null,
        unavailableReplicas: spec.replicas - available || null,
        conditions: givesUp ? [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }] : null,
      };
      return () => {
        templates.set(metadata.uid, spec.template);
        server.amend('system:deployment-controller', deployment, { status: next });
      };
    },
  };
}
