import type { ClusterSet } from '../ledger/cluster-set.js';
import type { Taint } from './cluster.js';

export const TAINTS = {
  unreachable: 'cluster.karmada.io/unreachable',
  notReady: 'cluster.karmada.io/not-ready',
  cordoned: 'cluster.karmada.io/unschedulable',
  /**
   * Set by `gitmada drain`. Workloads that another cluster can take are moved there; a resource that is on every
   * cluster stays.
   */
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

/** A policy's `spec.failover`, with defaults filled in. */
export interface Failover {
  readonly cluster?: PurgePolicy;
  readonly application?: PurgePolicy & {
    readonly decisionConditions: { readonly tolerationSeconds: number };
    readonly gracePeriodSeconds?: number;
  };
}

/**
 * A taint with the time, `since`, from which tolerations of it count. It is either a taint that the hub has added, or a
 * NoExecute taint written in the source, timed from when the hub first saw it.
 */
export interface TimedTaint extends Omit<Taint, 'timeAdded'> {
  readonly since: number;
  /** The ClusterTaintPolicy that added it. */
  readonly policy?: string;
}

export const EVICTION_REASONS = ['ClusterUnreachable', 'TaintUntolerated', 'Draining', 'ApplicationFailure'] as const;

/**
 * The ledger's record that a resource was evicted from some clusters. The record is kept for as long as it affects
 * scheduling or the deletion of the old copies.
 */
export interface Eviction {
  readonly clusters: ClusterSet;
  readonly reason: (typeof EVICTION_REASONS)[number];
  readonly purgeMode: PurgeMode;
  /** The ledger sequence number of the decision that made the eviction. */
  readonly sequence: number;
  /**
   * A digest of the policy and, for an ApplicationFailure, of the workload too. When the user edits one of those, the
   * digest changes and the eviction ends, so the resource may return to these clusters.
   */
  readonly basis: string;
  /** The agents have confirmed that the old copies are gone. */
  readonly purged?: boolean;
  /** For `statePreservation`: the labels that carry the old copy's state, and the cluster whose new copy gets them. */
  readonly state?: { readonly cluster: string; readonly labels: Readonly<Record<string, string>> };
}

/**
 * Replicas that are moving between clusters. `gaining` is the clusters that receive them. No other cluster is scaled
 * down until the new replicas there are healthy.
 */
export interface ReplicaMove {
  readonly gaining: ClusterSet;
  /**
   * When every destination cluster had applied its Work and was reporting. The move's grace period counts from this
   * time.
   */
  readonly since?: number;
}

/**
 * Splits a kubectl JSONPath such as `{.a.b[0]}` into keys and indexes. Undefined if it uses filters, wildcards or other
 * syntax.
 */
export function parseJsonPath(text: string): (string | number)[] | undefined {
  const inner = /^\{\s*\$?((?:\.[\w-]+|\[\d+\])+)\s*\}$/.exec(text)?.[1];
  return inner === undefined
    ? undefined
    : [...inner.matchAll(/\.([\w-]+)|\[(\d+)\]/g)].map(([, key, index]) => key ?? Number(index));
}
