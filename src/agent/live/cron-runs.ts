// The Jobs that a cluster starts for its own CronJobs.
import { type ResourceKey, keyOf } from '../../api/kubernetes/identity.js';
import { numberAt, objectsAt, stringAt } from '../../base/json.js';
import { job as healthOfJob } from '../../kinds/health/workloads.js';
import { counter, findCondition } from '../../kinds/status-fields.js';
import type { LiveObject } from '../../kube/api.js';
import { JOBS } from '../../kube/builtin-types.js';
import { type Termination, terminationOf } from './observation.js';

/** What the informer keeps of such a Job. Times are in ms since 1970. */
export interface CronRun {
  readonly owner: ResourceKey;
  readonly ownerUid: string | undefined;
  readonly name: string;
  readonly uid: string;
  readonly createdAt: number;
  readonly endedAt?: number;
  /** Why the Job has failed, from its own status. */
  readonly failure?: string;
  /** The Job should be running, and lacks a ready pod. */
  readonly isWaiting: boolean;
  readonly termination?: Termination;
}

export interface CronRuns {
  /** Oldest first. */
  readonly active: readonly CronRun[];
  readonly lastFailed?: CronRun;
  /** 0 if no run is known to have succeeded. */
  readonly succeededAt: number;
}

export function asCronRun(job: LiveObject): CronRun | undefined {
  const { metadata, status } = job;
  const owner = objectsAt(metadata, 'ownerReferences').find(({ kind }) => kind === 'CronJob');
  if (typeof owner?.name !== 'string') return undefined;
  const { health, reason, message } = healthOfJob(job);
  const end = findCondition(status, health === 'Healthy' ? 'Complete' : 'Failed');
  const createdAt = Date.parse(stringAt(metadata, 'creationTimestamp') ?? '') || 0;
  return {
    owner: keyOf({ apiVersion: JOBS.apiVersion, kind: 'CronJob', namespace: metadata.namespace, name: owner.name }),
    ownerUid: stringAt(owner, 'uid'),
    name: metadata.name,
    uid: metadata.uid,
    createdAt,
    endedAt: health === 'Unknown' ? undefined : Date.parse(stringAt(end, 'lastTransitionTime') ?? '') || createdAt,
    failure: health === 'Unhealthy' ? message : undefined,
    isWaiting: reason === 'JobRunning' && counter(status, 'ready') < (numberAt(status, 'active') || 1),
    termination: terminationOf(job),
  };
}

const NO_RUNS: CronRuns = { active: [], succeededAt: 0 };

/** Each CronJob's runs. A result outlives its Job, which a TTL or a history limit of 0 deletes before any pass sees it. */
export class CronRunLog {
  readonly #byOwner = new Map<ResourceKey, CronRuns & Pick<CronRun, 'ownerUid'>>();

  /** Call with each change of a Job. */
  note(now: CronRun | undefined, before: CronRun | undefined): void {
    const run = now ?? before;
    if (!run) return;
    const { owner, ownerUid, endedAt = 0 } = run;
    // The Jobs of an earlier CronJob of the same name may still be going.
    if (!now && this.#byOwner.get(owner)?.ownerUid !== ownerUid) return;
    const known = this.of(owner, ownerUid);
    const others = known.active.filter(({ uid }) => uid !== run.uid && uid !== before?.uid);
    const isActive = now && now.endedAt === undefined && !now.termination;
    const hasFailed = run.failure !== undefined;
    this.#byOwner.set(owner, {
      ownerUid,
      active: isActive ? [...others, run].sort((a, b) => a.createdAt - b.createdAt) : others,
      lastFailed: hasFailed && endedAt > (known.lastFailed?.endedAt ?? 0) ? run : known.lastFailed,
      succeededAt: Math.max(known.succeededAt, hasFailed ? 0 : endedAt),
    });
  }

  of(owner: ResourceKey, uid: string | undefined): CronRuns {
    const known = this.#byOwner.get(owner);
    return known && known.ownerUid === uid ? known : NO_RUNS;
  }

  clear(): void {
    this.#byOwner.clear();
  }
}
