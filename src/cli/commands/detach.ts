import { AcceptedStamp } from '../../agent/acceptance.js';
import { MANAGER } from '../../agent/apply/managers.js';
import { hasFinalizer } from '../../agent/handlers/jobs/job-state.js';
import { patchJob } from '../../agent/handlers/jobs/job-writes.js';
import { otherFinalizers, removePodFinalizers } from '../../agent/handlers/jobs/pods.js';
import { collect } from '../../agent/live/lookups.js';
import { Records } from '../../agent/records.js';
import { messageOf } from '../../api/diagnostics.js';
import { FINALIZER, LABELS } from '../../api/kubernetes/well-known.js';
import { numberAt, objectsAt, stringAt } from '../../base/json.js';
import { plural } from '../../base/words.js';
import type { KubeApi, LiveObject, ResourceType } from '../../kube/api.js';
import { JOBS, LEASES, PODS } from '../../kube/builtin-types.js';
import { connect } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import { systemClock as clock } from '../../runtime/clock.js';
import { say } from '../output.js';

export interface DetachFlags {
  readonly deployment?: string;
  readonly systemNamespace: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly timeout: number;
}

const DEPLOYMENTS: ResourceType = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  plural: 'deployments',
  namespaced: true,
};
const RETRY_MS = 500;

/**
 * Removes only the finalizer. The labels, the share ids and the inventory stay, so an agent that is installed later
 * knows each Job again and starts none twice.
 */
export async function detach(flags: DetachFlags): Promise<void> {
  const { deployment, systemNamespace: namespace } = flags;
  const kube = connect({ kubeconfig: flags.kubeconfig, context: flags.context, clock });
  const deadline = clock.elapsed() + flags.timeout;
  /** An attempt gives what it is waiting for, or nothing once it is done. */
  const until = async (attempt: () => Promise<string | undefined>): Promise<void> => {
    for (;;) {
      const waiting = await attempt().catch((error: unknown) => {
        if (hasStatus(error, 401, 403)) throw error;
        return messageOf(error);
      });
      if (waiting === undefined) return;
      if (clock.elapsed() > deadline) throw new Error(`Gave up. ${waiting}`);
      await clock.sleep(RETRY_MS);
    }
  };
  try {
    if (deployment !== undefined) await until(() => scaleDown(kube, namespace, deployment));
    // A running agent would put the finalizer back.
    await until(leaseWatcher(kube, namespace));
    await until(() => removeFinalizers(kube, namespace));
    say(`The agent has stopped, and no Job or pod of its fleet has the finalizer ${FINALIZER}.`);
  } finally {
    kube.close();
  }
}

async function scaleDown(kube: KubeApi, namespace: string, name: string): Promise<string | undefined> {
  const address = { type: DEPLOYMENTS, namespace, name };
  let live = await kube.get(address);
  if (!live) return undefined;
  if (numberAt(live, 'spec', 'replicas') !== 0)
    live = await kube.patch(address, { spec: { replicas: 0 } }, { fieldManager: MANAGER });
  const isSeen = numberAt(live, 'status', 'observedGeneration') === live.metadata.generation;
  return isSeen && !numberAt(live, 'status', 'replicas') ? undefined : `The Deployment ${name} still has pods.`;
}

/** Done when the Lease is released, or has run out: a pod on a dead node never ends. */
function leaseWatcher(kube: KubeApi, namespace: string): () => Promise<string | undefined> {
  let seen = { version: '', since: 0 };
  return async () => {
    const lease = await kube.get({ type: LEASES, namespace, name: 'gitmada-agent' });
    const holder = stringAt(lease, 'spec', 'holderIdentity');
    if (!lease || !holder) return undefined;
    const version = lease.metadata.resourceVersion;
    if (version !== seen.version) seen = { version, since: clock.elapsed() };
    const hasRunOut = clock.elapsed() - seen.since >= (numberAt(lease, 'spec', 'leaseDurationSeconds') ?? 0) * 1000;
    return hasRunOut ? undefined : `The agent ${holder} still holds the Lease. Stop it first.`;
  };
}

async function removeFinalizers(kube: KubeApi, namespace: string): Promise<string | undefined> {
  const fleet = (await AcceptedStamp.load(new Records(kube, namespace))).stamp?.fleetId;
  // Another fleet's agent may share the cluster, from a namespace of its own.
  const foreign = new Set<unknown>();
  const jobs = await collect(kube, { type: JOBS }, (job): LiveObject[] => {
    const isOurs = (stringAt(job, 'metadata', 'labels', LABELS.fleet) ?? fleet) === fleet;
    if (!isOurs) foreign.add(job.metadata.uid);
    return isOurs && hasFinalizer(job) ? [job] : [];
  });
  const pods = await collect(kube, { type: PODS }, (pod) =>
    hasFinalizer(pod) && !objectsAt(pod, 'metadata', 'ownerReferences').some(({ uid }) => foreign.has(uid))
      ? [pod]
      : [],
  );
  await removePodFinalizers(pods, kube);
  for (const job of jobs) {
    // One that has changed or gone is looked at again in the next round.
    await patchJob(job, { metadata: { finalizers: otherFinalizers(job) } }, kube).catch((error: unknown) => {
      if (!hasStatus(error, 404, 409)) throw error;
    });
  }
  if (jobs.length + pods.length === 0) return undefined;
  return `${plural(jobs.length, 'Job')} and ${plural(pods.length, 'pod')} may still have the finalizer.`;
}
