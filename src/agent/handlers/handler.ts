import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import type { Catalog } from '../../kube/catalog.js';
import type { WriteKind } from '../apply/decide-write.js';
import type { AgentDeletionReport, ApplyResult } from '../apply/results.js';
import type { DesiredState, ServedObject } from '../desired/desired-state.js';
import type { ChangePreview } from '../dry-run/change.js';
import type { Inventory, InventoryEntry } from '../inventory.js';
import type { ClusterCache } from '../live/cluster-cache.js';
import type { KindRules } from '../live/kind-rules.js';
import type { Lookups } from '../live/lookups.js';
import type { AgentOptions } from '../options.js';
import type { AgentEvent } from '../report/events.js';
import type { PushedShares } from './jobs/pushed-shares.js';

/** What a handler may use while it handles one stage of one reconcile pass. */
export interface HandlerContext {
  readonly options: AgentOptions;
  /** Refuses writes once the Lease is lost or a newer commit is accepted, and always in a dry run. */
  readonly kube: KubeApi;
  readonly catalog: Catalog;
  readonly desiredState: DesiredState;
  /** The workloads that HorizontalPodAutoscalers and ScaledObjects in the work commit scale. */
  readonly scaled: ReadonlySet<ResourceKey>;
  readonly inventory: Inventory;
  readonly cache: ClusterCache;
  readonly lookups: Lookups;
  readonly rules: KindRules;
  readonly pushedShares: PushedShares;
  /**
   * The UIDs of deleted Jobs whose `status.ready` we cleared, to learn when the Job controller has seen the deletion.
   */
  readonly probedJobs: Set<string>;
}

/** How a successful write is announced. */
export interface WriteNotice {
  /** The log message, without any variable part. The applier adds the object's name as a field. */
  readonly log: string;
  readonly event?: AgentEvent;
}

/** A write that a handler has prepared. The applier may defer it, and stores the inventory entry before running it. */
export interface PendingWrite {
  readonly kind: WriteKind;
  /** The object's state before the write. Its UID and status are reported if the write fails or is deferred. */
  readonly before: ApplyResult;
  run(): Promise<ApplyResult>;
  /** What `run` would change, for `agent --dry-run`. Undefined if there is nothing to show. */
  preview(signal: AbortSignal): Promise<ChangePreview | undefined>;
  /**
   * The log line and Event for a completed write. Undefined for a write that is repeated while the agent waits, as for
   * a Job's pods to stop. Such a write is not announced, and does not reset the object's requeue backoff.
   */
  noticeOf(result: ApplyResult, isRepair: boolean): WriteNotice | undefined;
}

/**
 * How the objects of a kind are written and cleaned up. A method that throws fails only the object that it was given.
 */
export interface Handler {
  /** Reads the object, and returns either its result or the write that it needs. Must not write to the cluster. */
  prepare(desired: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite>;
  /** The Event to record when an object's result changes, as when a Job is lost, even if the agent wrote nothing. */
  eventOnChange?(key: ResourceKey, before: ApplyResult, after: ApplyResult): AgentEvent | undefined;
  /**
   * What a dry run shows for an object that needs no write. If this returns undefined, dry-run.ts derives the preview
   * from the result, as for any other kind.
   */
  previewResult?(desired: ServedObject, result: ApplyResult, context: HandlerContext): ChangePreview | undefined;

  /** The handler creates and patches objects, so they have no server-side apply of ours in their managedFields. */
  readonly writesWithoutApply?: boolean;
  /**
   * Deletes or waits for the dependents, such as pods, of an object that the work commit no longer lists. Called once
   * that object is gone or is no longer ours. `uids` are the UIDs of our former objects of that name. The inventory
   * entry is kept until this returns no reports.
   */
  cleanUp?(
    key: ResourceKey,
    uids: readonly string[],
    entry: InventoryEntry,
    context: HandlerContext,
  ): Promise<AgentDeletionReport[]>;
  /**
   * Orphans an object that also has the agent's annotations or finalizers. The caller calls this again until the object
   * is no longer managed.
   */
  orphan?(object: LiveObject, context: HandlerContext): Promise<void>;
  /** Removes our finalizer from a terminating object that the work commit no longer lists. */
  dropFinalizer?(object: LiveObject, context: HandlerContext): Promise<void>;
}
