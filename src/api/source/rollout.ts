import type { SourceLocation } from '../diagnostics.js';
import type { ResourceRef } from '../kubernetes/identity.js';
import type { ClusterSet } from '../ledger/cluster-set.js';
import type { SkippedPeriod } from '../ledger/skipped-time.js';
import type { ClusterAffinity, ResourceSelector } from './policy.js';

/**
 * A time window for updates. It opens at each tick of `schedule`, in the cluster's own time zone, and lasts
 * `durationMs`.
 */
export interface RolloutWindow {
  readonly schedule: string;
  readonly durationMs: number;
}

export interface RolloutStage {
  readonly name: string;
  /** The clusters of this stage. Absent means every cluster that is in no earlier stage. */
  readonly targetCluster?: ClusterAffinity;
  /**
   * How many of the stage's clusters may be updated but not yet healthy at one time: a number, or a percentage such as
   * `25%`.
   */
  readonly maxUnavailable: number | string;
  readonly soakMs: number;
  readonly windows: readonly RolloutWindow[];
}

export interface Rollout {
  readonly name: string;
  readonly resourceSelectors: readonly ResourceSelector[];
  readonly stages: readonly RolloutStage[];
  /** A cluster that is not healthy this long after its update halts the rollout. */
  readonly progressDeadlineMs: number;
  readonly location: SourceLocation;
}

export const ROLLOUT_STATES = ['Complete', 'Progressing', 'Soaking', 'Waiting', 'Halted'] as const;

/**
 * Facts about an updated cluster that the ledger must keep, because the cluster's later reports will not show them:
 * - `Resizing`: the cluster was healthy on the revision, and only its replica count has changed since.
 * - `Vanished`: the cluster took the revision, and stopped reporting before it became healthy.
 * - `Failed`: the revision failed on the cluster, which halted the rollout.
 * - `Evicted`: the revision failed on the cluster, and failover has moved the workload elsewhere.
 */
export const ADMITTED_CLUSTER_MARKS = ['Resizing', 'Vanished', 'Failed', 'Evicted'] as const;

/** The ledger's state for a cluster that a Rollout has allowed to take the new revision. */
export interface AdmittedCluster {
  /**
   * The start of the cluster's wait to become healthy on the new revision. The progress deadline counts from this time.
   */
  readonly since?: number;
  readonly mark?: (typeof ADMITTED_CLUSTER_MARKS)[number];
}

/** The ledger's record of a Rollout's progress. */
export interface RolloutRecord {
  readonly name: string;
  /** The revision being rolled out: a digest of the selected resources and their overrides, without replica counts. */
  readonly revision: string;
  /**
   * Set if the Rollout selects resources of Charts. It is like `revision`, but goes by each Chart's inputs and not by its
   * output. The revision stays while this does, so a cluster that gains an API starts no new one.
   */
  readonly basis?: string;
  /**
   * The last revision that completed, and the id of the git tree of source files that renders it. The ledger branch
   * keeps that tree, so that it outlives a force-push.
   */
  readonly stable?: { readonly revision?: string; readonly basis?: string; readonly tree?: string };
  readonly state: (typeof ROLLOUT_STATES)[number];
  /** The index of the current stage. `stageName` is its name, for display. */
  readonly stage: number;
  readonly stageName?: string;
  /** Says what the Rollout is waiting for. */
  readonly message?: string;
  readonly admitted: readonly (AdmittedCluster & { readonly clusters: ClusterSet })[];
  /** When all clusters of the current stage had become healthy. The soak time counts from here. */
  readonly healthySince?: number;
  /**
   * At least one cluster has stayed healthy on this revision for the whole soak time of a stage. Until then, the
   * Rollout waits when no cluster is reporting, so that it does not complete untested.
   */
  readonly proven?: boolean;
  /** When the hub rebuilt a lost ledger. Cleared once the clusters have had time to report again. */
  readonly recoveredAt?: number;
}

export interface ScaleRule {
  readonly name: string;
  readonly schedule: string;
  readonly timeZone?: string;
  readonly suspend: boolean;
  readonly targetReplicas: number;
}

/** A CronFederatedHPA. */
export interface CronScaler {
  readonly namespace: string;
  readonly name: string;
  readonly target: ResourceRef;
  readonly rules: readonly ScaleRule[];
  readonly location: SourceLocation;
}

/** The ledger's record of the scheduled scaling of one workload, over all CronFederatedHPAs that target it. */
export interface ScaleRecord extends ScaleState {
  readonly target: ResourceRef;
  /**
   * An undo log for clock errors. Whenever a rule fires late, or jumps over earlier scheduled times, the state before
   * that firing is saved here. If the cause was a hub clock that ran ahead, the state is restored once the clock is
   * corrected.
   */
  readonly skipped?: readonly SkippedScaling[];
}

export interface SkippedScaling extends SkippedPeriod, ScaleState {
  /** The rule fired late, but only one of its scheduled times had passed, so none was jumped over. */
  readonly isOneTick?: boolean;
}

export interface ScaleState {
  /**
   * For each rule, keyed by its name and schedule: the time up to which the schedule has been handled. Only a later
   * scheduled time fires the rule.
   */
  readonly seen: Readonly<Record<string, number>>;
  /**
   * The rule that fired last. `base` is the workload's replica count in the source at that time. The rule's `replicas`
   * apply until the next firing, or until someone edits that count in the source.
   */
  readonly fired?: { readonly rule: string; readonly at: number; readonly replicas: number; readonly base: number };
}
