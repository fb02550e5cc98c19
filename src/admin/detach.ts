import { AcceptedStamp } from '../agent/acceptance.js';
import { MANAGER } from '../agent/apply/managers.js';
import { FallbackRecords } from '../agent/fallback/fallback-records.js';
import { hasFinalizer } from '../agent/handlers/jobs/job-state.js';
import { patchJob } from '../agent/handlers/jobs/job-writes.js';
import { otherFinalizers, removePodFinalizers } from '../agent/handlers/jobs/pods.js';
import { AgentLease } from '../agent/leader/agent-lease.js';
import { FallbackLock, idOf } from '../agent/leader/fallback-lock.js';
import { collect } from '../agent/live/lookups.js';
import { DEFAULT_LEASE_TIMING } from '../agent/options.js';
import { messageOf } from '../api/diagnostics.js';
import { ANNOTATIONS, LABELS } from '../api/kubernetes/well-known.js';
import { numberAt, objectsAt, stringAt } from '../base/json.js';
import { plural } from '../base/words.js';
import type { KubeApi, LiveObject, ResourceType } from '../kube/api.js';
import { JOBS, PODS } from '../kube/builtin-types.js';
import { hasStatus } from '../kube/errors.js';
import { Expiry } from '../kube/lease-expiry.js';
import type { Clock } from '../runtime/clock.js';

const DEPLOYMENTS: ResourceType = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  plural: 'deployments',
  namespaced: true,
};
const RETRY_MS = 500;

interface DetachOptions {
  /** The agent's Deployment, to scale to 0. Without it, the user stops the agent. */
  readonly deployment?: string;
  readonly namespace: string;
  readonly timeoutMs: number;
  readonly clock: Clock;
}

/**
 * Stops a cluster's agent, and removes its finalizer from Jobs and pods so that they can be deleted once the agent is
 * gone. gitmada's labels, each Job's share id and the agent's inventory of managed objects stay in the cluster. So an
 * agent that is installed later recognizes each Job, and does not start it again.
 */
export async function detachAgent(kube: KubeApi, options: DetachOptions): Promise<void> {
  const { deployment, namespace, timeoutMs, clock } = options;
  const deadline = clock.elapsed() + timeoutMs;
  /** Retries `attempt` until it returns undefined. Until then it returns a message that says what it is waiting for. */
  const until = async (attempt: () => Promise<string | undefined>): Promise<void> => {
    for (;;) {
      const waiting = await attempt().catch((error: unknown) => {
        if (hasStatus(error, 401, 403)) throw error;
        return messageOf(error);
      });
      if (waiting === undefined) return;
      if (clock.elapsed() > deadline) throw new Error(`Gave up detaching the agent. ${waiting}`);
      await clock.sleep(RETRY_MS);
    }
  };
  if (deployment !== undefined) await until(() => scaleDown(kube, namespace, deployment));
  // Wait until the agent has really stopped, or it would put the finalizer back.
  await until(leaseWatcher(kube, options));
  await until(() => removeFinalizers(kube, options));
}

async function scaleDown(kube: KubeApi, namespace: string, name: string): Promise<string | undefined> {
  const address = { type: DEPLOYMENTS, namespace, name };
  let live = await kube.get(address);
  if (!live) return undefined;
  // An agent that manages its own Deployment would take the new count for drift, and undo it.
  const isManaged = stringAt(live, 'metadata', 'labels', LABELS.fleet) !== undefined;
  const metadata = isManaged ? { annotations: { [ANNOTATIONS.hold]: 'gitmada detach' } } : {};
  if (numberAt(live, 'spec', 'replicas') !== 0)
    live = await kube.patch(address, { metadata, spec: { replicas: 0 } }, { fieldManager: MANAGER });
  const isSeen = numberAt(live, 'status', 'observedGeneration') === live.metadata.generation;
  return isSeen && !numberAt(live, 'status', 'replicas') ? undefined : `The Deployment ${name} still has pods.`;
}

/**
 * Returns a check that passes once the agent's Lease is released or has expired, and so has the lock that stands in
 * for the Lease while admission control blocks it. Expiry counts because an agent on a dead node releases neither.
 */
function leaseWatcher(kube: KubeApi, { namespace, clock }: DetachOptions): () => Promise<string | undefined> {
  const [leaseObject, lockObject] = [new AgentLease({ kube, namespace }), new FallbackLock({ kube, namespace })];
  const newExpiry = (): Expiry => new Expiry(clock, 'detach', DEFAULT_LEASE_TIMING.durationSeconds);
  const [leaseExpiry, lockExpiry] = [newExpiry(), newExpiry()];
  return async () => {
    // The lock comes first: an agent that returns to the Lease writes that, and then deletes the lock.
    const lock = await lockObject.read();
    const lease = await leaseObject.read();
    const leaseHolder = lock?.releasedLease === idOf(lease) ? undefined : leaseExpiry.otherHolder(lease);
    const holder = lockExpiry.otherHolder(lock) ?? leaseHolder;
    return holder && `The agent ${holder} still holds the Lease. Stop that agent first.`;
  };
}

async function removeFinalizers(kube: KubeApi, options: DetachOptions): Promise<string | undefined> {
  const records = await FallbackRecords.open(kube, options);
  const fleet = (await AcceptedStamp.load(records)).stamp?.fleetId;
  // Leave alone the Jobs of another fleet, whose agent may run in the same cluster, and the pods of those Jobs.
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
    // If the Job has changed or gone in the meantime, the next attempt lists it again.
    await patchJob(job, { metadata: { finalizers: otherFinalizers(job) } }, kube).catch((error: unknown) => {
      if (!hasStatus(error, 404, 409)) throw error;
    });
  }
  if (jobs.length + pods.length === 0) return undefined;
  return `${plural(jobs.length, 'Job')} and ${plural(pods.length, 'pod')} may still have the finalizer.`;
}
