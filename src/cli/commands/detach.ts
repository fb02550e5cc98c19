import { detachAgent } from '../../admin/detach.js';
import { FINALIZER } from '../../api/kubernetes/well-known.js';
import { connect } from '../../kube/client.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { say } from '../output.js';

export interface DetachFlags {
  readonly deployment?: string;
  readonly systemNamespace: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly timeout: number;
}

export async function detach(flags: DetachFlags): Promise<void> {
  const kube = connect({ kubeconfig: flags.kubeconfig, context: flags.context, clock });
  try {
    await detachAgent(kube, {
      deployment: flags.deployment,
      namespace: flags.systemNamespace,
      timeoutMs: flags.timeout,
      clock,
    });
    say(`The agent has stopped, and no Job or pod of its fleet has the finalizer ${FINALIZER}.`);
  } finally {
    kube.close();
  }
}
