import type { JsonObject } from '../../base/json.js';
import type { ResourceKey } from '../kubernetes/identity.js';
import type { ClusterStatus } from '../source/cluster.js';
import type { ShareReport } from './jobs.js';
import { deletionReasonInfo } from './reasons.js';
import type { LiveValuesReport } from './sealed-fields.js';
import type { StartedShares } from './started-shares.js';
import type { WorkId, WorkStamp } from './work.js';

export type Health = 'Healthy' | 'Unhealthy' | 'Unknown';

/** The state of one Work in one cluster. The agent narrows `Reason` to the codes that it may write. */
export interface WorkReport<Reason extends string = string> {
  /**
   * The version of the Work that this entry describes. If the hub has since released another version, it treats that
   * version as not yet applied.
   */
  readonly work: WorkId;
  readonly applied: boolean;
  /** Why the Work is not applied (`WORK_REASONS`), or not healthy (`HEALTH_REASONS` and `CAUSE_REASONS`). */
  readonly reason?: Reason;
  readonly message?: string;
  /** The UID of the live object, if it is not updated only because an immutable field differs. */
  readonly immutableUid?: string;
  /** While the object waits for a dependency: the Work that is not healthy yet, if the cluster has that Work. */
  readonly waitsFor?: ResourceKey;
  /** When that wait began, in RFC 3339. */
  readonly since?: string;
  readonly health: Health;
  /** The live workload's replica count, which an autoscaler or a person may have set. Absent from 0.1.0 agents. */
  readonly wanted?: number;
  /** The fields of the object's status that are reported for its kind, by a built-in rule or a Lua rule. */
  readonly status?: JsonObject;
  /** Set for a Job, from the moment that the agent records its start until its Work leaves the work branch. */
  readonly share?: ShareReport;
}

/** An object that is still in the cluster, though it should have been deleted. */
export interface DeletionReport<Reason extends string = string> {
  readonly key: ResourceKey;
  /** See `DELETION_REASONS`. */
  readonly reason: Reason;
  readonly message?: string;
  readonly finalizers?: readonly string[];
  /** The object's own `deletionTimestamp`. */
  readonly since?: string;
}

/**
 * The read-only part of a `Map` from each Work's key to its report. It is an interface so that the hub can save memory:
 * clusters with identical report files share one parsed copy.
 */
export interface WorkReports extends Iterable<[ResourceKey, WorkReport]> {
  readonly size: number;
  get(key: ResourceKey): WorkReport | undefined;
}

/** The content of a cluster's status branch: a full snapshot, never a delta. */
export interface Report {
  readonly cluster: string;
  readonly agentVersion: string;
  /** See `AGENT_FEATURES`. Absent from 0.1.0 agents, and a newer agent may list names that this version lacks. */
  readonly features?: readonly string[];
  /** The last work commit that the agent accepted. Absent if it never accepted one. */
  readonly accepted?: WorkStamp;
  /** Set while the agent refuses the tip of its work branch. */
  readonly refusal?: {
    readonly commit: string;
    /** See `REFUSAL_REASONS`. */
    readonly reason: string;
    readonly message: string;
    /**
     * For a `Stale` refusal: the text of the newer, signed commit that the agent accepted. The hub checks the
     * signature, and so learns that its ledger was restored from a backup.
     */
    readonly proof?: string;
  };
  /** The result of trying the work commit's `moveTo`. Without a `problem`, the agent can read and write there. */
  readonly move?: { readonly url: string; readonly problem?: string };
  readonly status: ClusterStatus;
  /** The agent's allowance of pushes outside its schedule. Absent from 0.1.0 agents, and until some of it is used. */
  readonly pushBudget?: {
    /** When the allowance is whole again, in milliseconds since 1970 by the agent's clock. */
    readonly fullAt: number;
    /** The agent's next failure waits for its turn, so `Healthy` in this report may be up to a period out of date. */
    readonly isSpent?: boolean;
  };
  readonly works: WorkReports;
  readonly deletions: readonly DeletionReport[];
  /** The Job shares that the cluster has started, kept long after their Works are gone. Absent from 0.1.0 agents. */
  readonly started?: StartedShares;
  /** The numbers of the pages in `started` whose shares ran for an earlier fleet, not the one in `accepted`. */
  readonly foreignPages?: readonly number[];
  /** The releases whose generated values wait for the hub, sorted by Chart. Absent if there are none. */
  readonly liveValues?: readonly LiveValuesReport[];
}

/** A deletion that has been in progress for longer than this counts as stuck. */
const DELETION_STUCK_AFTER_MS = 300_000;

export function isStuckDeletion({ reason, since }: DeletionReport, now: number): boolean {
  const isOverdue = since !== undefined && now - Date.parse(since) > DELETION_STUCK_AFTER_MS;
  return deletionReasonInfo(reason).isStuck || isOverdue;
}
