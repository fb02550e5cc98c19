import type { SourceLocation } from '../diagnostics.js';
import type { ResourceRef } from '../kubernetes/identity.js';
import type { ClusterSet } from '../ledger/cluster-set.js';
import type { SkippedPeriod } from '../ledger/skipped-time.js';
import type { ClusterAffinity, ResourceSelector } from './policy.js';

/** Open from each tick of `schedule`, in the cluster's own time zone, for `durationMs`. */
export interface RolloutWindow {
  readonly schedule: string;
  readonly durationMs: number;
}

export interface RolloutStage {
  readonly name: string;
  /** Absent means every cluster that no earlier stage has. */
  readonly targetCluster?: ClusterAffinity;
  /** How many of its clusters may be updated and not yet healthy at once: a number, or a percentage such as `25%`. */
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
 * What must be remembered of a cluster, because its next report, or its silence, will not tell:
 * - `Resizing`: it was healthy, and only its replica count has changed since.
 * - `Vanished`: it took the revision, was not healthy on it yet, and fell silent.
 * - `Failed`: it has halted the rollout.
 * - `Evicted`: the revision failed there, and failover has taken it away.
 */
export const ADMITTED_CLUSTER_MARKS = ['Resizing', 'Vanished', 'Failed', 'Evicted'] as const;

/** A cluster that may have the new revision. */
export interface AdmittedCluster {
  /** Since when it has not been healthy on it. */
  readonly since?: number;
  readonly mark?: (typeof ADMITTED_CLUSTER_MARKS)[number];
}

/** How far a Rollout has come. */
export interface RolloutRecord {
  readonly name: string;
  /** A digest of its resources and their overrides, without their replica counts. */
  readonly revision: string;
  /** The last revision to complete, and a source tree that gives it. The ledger's own tree holds that tree. */
  readonly stable?: { readonly revision?: string; readonly tree?: string };
  readonly state: (typeof ROLLOUT_STATES)[number];
  /** The stage that it is in, by position and for people. */
  readonly stage: number;
  readonly stageName?: string;
  /** What it waits for. */
  readonly message?: string;
  readonly admitted: readonly (AdmittedCluster & { readonly clusters: ClusterSet })[];
  /** Since when the whole stage has been healthy. */
  readonly healthySince?: number;
  /** Some cluster has been healthy on this revision for a stage's soak. */
  readonly proven?: boolean;
  /** When the ledger was rebuilt. Set until the clusters have had time to report again. */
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

/** What the CronFederatedHPAs of one workload have done. */
export interface ScaleRecord extends ScaleState {
  readonly target: ResourceRef;
  /** Where a firing was late or passed over other ticks: the state before it, for a clock that comes back. */
  readonly skipped?: readonly SkippedScaling[];
}

export interface SkippedScaling extends SkippedPeriod, ScaleState {
  /** The firing was late, but passed over no other tick. */
  readonly isOneTick?: boolean;
}

export interface ScaleState {
  /** By rule and schedule: the time up to which its ticks are dealt with. */
  readonly seen: Readonly<Record<string, number>>;
  /** The last firing. It stands until the next, or until the source's own count is no longer `base`. */
  readonly fired?: { readonly rule: string; readonly at: number; readonly replicas: number; readonly base: number };
}
