import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../../src/kube/api.js';
import { PODS } from '../../../../src/kube/builtin-types.js';
import type { ApiServer } from '../server.js';
import { same, timestamp } from '../values.js';
import { type Controller, type Step, isOwnedBy, isTerminating, without } from './controller.js';
import { INDEX, TRACKING, completedIndexes, conditionOf, indexOf, isActive, isIndexed } from './job-status.js';
import { isTracked, nextStatus, outcomeOf, total } from './job-status.js';

const ACTOR = 'system:job-controller';

const isFinished = (job: any) => conditionOf(job.status, 'Complete', 'Failed') !== undefined;

function podOf(job: any, suffix: string, index: number | undefined) {
  const { name, namespace, uid } = job.metadata;
  const {
    metadata: { labels, annotations },
    spec,
  } = job.spec.template;
  const indexed = index === undefined ? undefined : { [INDEX]: String(index) };
  const metadata = {
    name: [name, ...(indexed ? [index] : []), suffix].join('-'),
    namespace,
    labels: { ...labels, ...indexed },
    annotations: { ...annotations, ...indexed },
    finalizers: [TRACKING],
    ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true, blockOwnerDeletion: true }],
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec };
}

/** How many pods should be active. A Job without `completions` starts no more pods once one has succeeded. */
function wanted({ spec, status }: any, active: number): number {
  const succeeded = total(status, 'succeeded');
  if (spec.suspend) return 0;
  if (spec.completions === undefined) return succeeded > 0 ? active : spec.parallelism;
  return Math.max(0, Math.min(spec.parallelism, spec.completions - succeeded));
}

/**
 * Kubernetes' Job controller, one write at a time. Deciding on pods and creating them are two steps, so as in a real
 * cluster a pod can appear after its Job was deleted.
 */
export function jobController(server: ApiServer): Controller & { restart(): void } {
  const { storage, options } = server;
  const decided = new Map<string, { job: LiveObject; indexes: (number | undefined)[] }>();
  let made = 0;
  const canCreate = (job: LiveObject) => !server.obstacle(server.kindOf(PODS), job.metadata.namespace);
  const release = (pod: LiveObject) => server.amend(ACTOR, pod, without(pod, TRACKING));
  const remove = (pod: LiveObject) => server.delete(ACTOR, keyOfManifest(pod), {});

  function create(uid: string): void {
    const { job, indexes } = decided.get(uid)!;
    decided.delete(uid);
    if (!canCreate(job)) return;
    for (const index of indexes) server.insert(ACTOR, podOf(job, (++made).toString(36).padStart(5, '0'), index));
  }

  function resize(job: any, pods: readonly any[]): Step {
    const active = pods.filter(isActive);
    const lacking = wanted(job, active.length) - active.length;
    if (lacking < 0) {
      // The pod's tracking finalizer is removed before the pod is deleted, so a success in between is never counted.
      const victim = active.find((pod) => pod.status.phase === 'Pending') ?? active.at(-1);
      return () => remove(release(victim));
    }
    const count = lacking - (job.spec.podReplacementPolicy === 'Failed' ? job.status.terminating : 0);
    if (count <= 0 || !canCreate(job)) return undefined;
    const taken = [...completedIndexes(job.status), ...active.map(indexOf)];
    const free = Array.from({ length: job.spec.completions }, (_, index) => index).filter((i) => !taken.includes(i));
    const indexes = Array.from({ length: count }, (_, place) => (isIndexed(job) ? free[place] : undefined));
    return () => {
      storage.changes++;
      decided.set(job.metadata.uid, { job, indexes });
    };
  }

  function sync(job: any): Step {
    const pods = [...storage.ofKind('Pod').values()].filter((pod) => isOwnedBy(pod, job));
    const status = nextStatus(job, pods, () => timestamp(options.clock.now()));
    if (!same(status, job.status)) {
      const dropped = Object.fromEntries(Object.keys(job.status).map((field) => [field, null]));
      const uncountedTerminatedPods = { succeeded: null, failed: null, ...status.uncountedTerminatedPods };
      return () => server.amend(ACTOR, job, { status: { ...dropped, ...status, uncountedTerminatedPods } });
    }
    const done = pods.find((pod) => isTracked(pod) && (isTerminating(job) || outcomeOf(job, pod)));
    if (done) return () => release(done);
    if (!conditionOf(status, 'FailureTarget', 'SuccessCriteriaMet'))
      return isTerminating(job) ? undefined : resize(job, pods);
    const left = pods.find(isActive);
    return left && (() => remove(left));
  }

  function releaseIfAbandoned(pod: LiveObject): Step {
    const isMinded = [...storage.ofKind('Job.batch').values()].some((job) => isOwnedBy(pod, job) && !isFinished(job));
    return isMinded ? undefined : () => release(pod);
  }

  return {
    name: 'job',
    restart: () => decided.clear(),
    *subjects() {
      for (const { job } of decided.values()) yield job;
      for (const job of storage.ofKind('Job.batch').values()) if (!decided.has(job.metadata.uid)) yield job;
      for (const pod of storage.ofKind('Pod').values()) if (isTracked(pod)) yield pod;
    },
    plan(object) {
      if (object.kind === 'Pod') return releaseIfAbandoned(object);
      if (decided.has(object.metadata.uid)) return () => (storage.changes++, create(object.metadata.uid));
      return isFinished(object) ? undefined : sync(object);
    },
  };
}

/** When a finished Job's TTL runs out. */
export function expiryOf(job: any): number | undefined {
  const ttl = job.spec.ttlSecondsAfterFinished;
  const finished = ttl !== undefined && !isTerminating(job) && conditionOf(job.status, 'Complete', 'Failed');
  return finished ? Date.parse(finished.lastTransitionTime) + ttl * 1000 : undefined;
}

export function ttlController(server: ApiServer): Controller {
  return {
    name: 'ttl',
    subjects: () => server.storage.ofKind('Job.batch').values(),
    plan(job) {
      if ((expiryOf(job) ?? Infinity) > server.options.clock.now()) return undefined;
      const deletion = { uid: job.metadata.uid, propagationPolicy: 'Foreground' } as const;
      return () => server.delete('system:ttl-controller', keyOfManifest(job), deletion);
    },
  };
}
