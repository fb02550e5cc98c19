import type { SourceLocation } from '../diagnostics.js';
import type { ClusterSet } from '../ledger/cluster-set.js';
import type { Condition, Taint } from './cluster.js';
import type { ClusterAffinity } from './policy.js';

export const TAINTS = {
  unreachable: 'cluster.karmada.io/unreachable',
  notReady: 'cluster.karmada.io/not-ready',
  cordoned: 'cluster.karmada.io/unschedulable',
  /** Whatever can run elsewhere instead leaves. A copy that every cluster has stays. */
  draining: 'gitmada.io/draining',
} as const;

export const PURGE_MODES = ['Directly', 'Gracefully', 'Never'] as const;
export type PurgeMode = (typeof PURGE_MODES)[number];

export interface StateRule {
  readonly aliasLabelName: string;
  readonly jsonPath: string;
}

export interface PurgePolicy {
  readonly purgeMode: PurgeMode;
  readonly statePreservation?: { readonly rules: readonly StateRule[] };
}

/** A policy's `failover`, with its defaults. */
export interface Failover {
  readonly cluster?: PurgePolicy;
  readonly application?: PurgePolicy & {
    readonly decisionConditions: { readonly tolerationSeconds: number };
    readonly gracePeriodSeconds?: number;
  };
}

export interface ConditionMatch {
  readonly conditionType: string;
  readonly operator: 'In' | 'NotIn';
  readonly statusValues: readonly Condition['status'][];
}

export interface ClusterTaintPolicy {
  readonly name: string;
  readonly targetClusters?: ClusterAffinity;
  readonly addOnConditions?: readonly ConditionMatch[];
  readonly removeOnConditions?: readonly ConditionMatch[];
  readonly taints: readonly Omit<Taint, 'timeAdded'>[];
  readonly location: SourceLocation;
}

/** A taint that the hub has added, or a NoExecute taint of the source with the time at which the hub first saw it. */
export interface TimedTaint extends Omit<Taint, 'timeAdded'> {
  readonly since: number;
  /** The ClusterTaintPolicy that added it. */
  readonly policy?: string;
}

export const EVICTION_REASONS = ['ClusterUnreachable', 'TaintUntolerated', 'Draining', 'ApplicationFailure'] as const;

/** A resource was moved off some clusters. It is kept for as long as it has a say in what happens next. */
export interface Eviction {
  readonly clusters: ClusterSet;
  readonly reason: (typeof EVICTION_REASONS)[number];
  readonly purgeMode: PurgeMode;
  /** The decision that made it. */
  readonly sequence: number;
  /** A digest of what the user can change to end it. */
  readonly basis: string;
  /** The agents have confirmed that the old copies are gone. */
  readonly purged?: boolean;
  /** State carried over to the new copy, as labels, and the cluster that gets them. */
  readonly state?: { readonly cluster: string; readonly labels: Readonly<Record<string, string>> };
}

/** Replicas are on their way to `gaining`. Until they are healthy there, no other cluster gives any up. */
export interface ReplicaMove {
  readonly gaining: ClusterSet;
  /** Since when every destination has taken up its Work and been reporting. The grace period runs from here. */
  readonly since?: number;
}

/** The steps of a kubectl JSONPath such as `{.a.b[0]}`; undefined if it is more than a plain path. */
export function parseJsonPath(text: string): (string | number)[] | undefined {
  const inner = /^\{\s*\$?((?:\.[\w-]+|\[\d+\])+)\s*\}$/.exec(text)?.[1];
  return inner === undefined
    ? undefined
    : [...inner.matchAll(/\.([\w-]+)|\[(\d+)\]/g)].map(([, key, index]) => key ?? Number(index));
}
