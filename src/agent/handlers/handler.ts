import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { DeletionReport, WorkReport } from '../../api/protocol/report.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import type { Catalog } from '../../kube/catalog.js';
import type { WriteKind } from '../apply/decide-write.js';
import type { DesiredState, ServedObject } from '../desired/desired-state.js';
import type { InventoryEntry, Inventory } from '../inventory.js';
import type { ClusterCache } from '../live/cluster-cache.js';
import type { KindRules } from '../live/kind-rules.js';
import type { Lookups } from '../live/lookups.js';
import type { AgentOptions } from '../options.js';
import type { PushedShares } from './jobs/pushed-shares.js';

/** What a handler works with, for one batch of objects. */
export interface HandlerContext {
  readonly options: AgentOptions;
  readonly kube: KubeApi;
  readonly catalog: Catalog;
  readonly desiredState: DesiredState;
  /** What the commit's own autoscalers scale. */
  readonly scaled: ReadonlySet<ResourceKey>;
  readonly inventory: Inventory;
  readonly cache: ClusterCache;
  readonly lookups: Lookups;
  readonly rules: KindRules;
  readonly pushedShares: PushedShares;
  /** The UIDs of deleted Jobs whose controller we have asked for a sign. */
  readonly probedJobs: Set<string>;
}

export interface ApplyResult {
  readonly report: WorkReport;
  /** Of the live object, ours or not. */
  readonly uid?: string;
  /** A watch will tell of any change. Otherwise we look again after a while. */
  readonly watched?: boolean;
  /** The write only took over values that a retention rule leaves to others, so it undid nothing. */
  readonly retained?: boolean;
}

/** A write that is ready to go. The reconciler may hold it back, and stores the inventory entry before it runs. */
export interface PendingWrite {
  readonly write: WriteKind;
  /** For a step in the life of a Job: the verb for the log, and what a dry run calls it. */
  readonly share?: { readonly done?: string; readonly preview?: 'start' | 'withdraw' | 'replace' | 'change' };
  /** What to report, beside the reason, if the write fails or is held back. */
  readonly before: ApplyResult;
  run(): Promise<ApplyResult>;
}

/** How the objects of a kind are brought about and cleared up. A method that throws fails only its own object. */
export interface Handler {
  /** Reads, and says what is to be done. It writes nothing to the cluster. */
  prepare(target: ServedObject, context: HandlerContext): Promise<ApplyResult | PendingWrite>;
  /**
   * Runs once the object of a dropped entry is gone, or is someone else's. `uids` are the objects of that name that we
   * made and that no longer exist. The entry stays for as long as this reports something.
   */
  cleanUp?(
    key: ResourceKey,
    uids: readonly string[],
    entry: InventoryEntry,
    context: HandlerContext,
  ): Promise<DeletionReport[]>;
  /** For objects that carry more of ours than the label: one step towards leaving this one free of it all. */
  orphan?(object: LiveObject, context: HandlerContext): Promise<void>;
  /** Runs when a dropped object is being deleted and our own finalizer holds it. */
  dropFinalizer?(object: LiveObject, context: HandlerContext): Promise<void>;
}

/** `target` is absent once the Work is gone. */
export type HandlerFor = (key: ResourceKey, target?: ServedObject) => Handler;
