import type { JsonObject } from '../../base/json.js';
import type { ResourceKey } from '../kubernetes/identity.js';
import type { ClusterStatus } from '../source/cluster.js';
import type { ShareReport } from './jobs.js';
import type { StartedShares } from './started-shares.js';
import type { WorkId, WorkStamp } from './work.js';

export type Health = 'Healthy' | 'Unhealthy' | 'Unknown';

/** What became of one Work. */
export interface WorkReport {
  /** The Work that this is about. A report on any other counts as "not yet applied". */
  readonly work: WorkId;
  readonly applied: boolean;
  /** Why it is not applied, as a stable code such as `Conflict`, `ApplyFailed` or `Held`. */
  readonly reason?: string;
  readonly message?: string;
  readonly health: Health;
  /** The part of the object's status that its kind reflects. */
  readonly status?: JsonObject;
  /** For a Job, from its claim for as long as its Work is listed. */
  readonly share?: ShareReport;
}

/** An object that should be gone and is not. */
export interface DeletionReport {
  readonly key: ResourceKey;
  /** A stable code such as `Terminating`, `DeleteFailed`, `Waiting` or `Held`. */
  readonly reason: string;
  readonly message?: string;
  readonly finalizers?: readonly string[];
  /** The object's own `deletionTimestamp`. */
  readonly since?: string;
}

/** A `Map` is one. The hub's is a view of files that clusters share. */
export interface WorkReports extends Iterable<[ResourceKey, WorkReport]> {
  readonly size: number;
  get(key: ResourceKey): WorkReport | undefined;
}

/** A whole snapshot of one cluster, from its status branch. */
export interface Report {
  readonly cluster: string;
  readonly agentVersion: string;
  /** The last work commit that the agent accepted. Absent if it never accepted one. */
  readonly accepted?: WorkStamp;
  /** Set while the agent refuses the tip of its work branch. */
  readonly refusal?: {
    readonly commit: string;
    readonly reason: string;
    readonly message: string;
    /** If the tip is older than what was accepted: the signed commit that was. */
    readonly proof?: string;
  };
  readonly status: ClusterStatus;
  readonly works: WorkReports;
  readonly deletions: readonly DeletionReport[];
  /** The shares of Jobs that the cluster has started, long after their Works have gone. Release 0.1.0 reports none. */
  readonly started?: StartedShares;
  /** The pages of `started` that were run for another fleet than that of `accepted`. */
  readonly foreignPages?: readonly number[];
}

/** A deletion that takes longer than this is called stuck. */
const DELETION_STUCK_AFTER_MS = 300_000;

export function isStuckDeletion({ reason, since }: DeletionReport, now: number): boolean {
  return reason === 'DeleteFailed' || (since !== undefined && now - Date.parse(since) > DELETION_STUCK_AFTER_MS);
}
