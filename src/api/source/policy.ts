import type { SourceLocation } from '../diagnostics.js';
import type { LabelSelector } from '../kubernetes/selectors.js';
import type { Toleration } from './cluster.js';
import type { Failover } from './failover.js';

export interface ResourceSelector {
  /** `*` matches any. */
  readonly apiVersion: string;
  /** `*` matches any. */
  readonly kind: string;
  /** In a namespaced policy this is always the policy's own namespace. */
  readonly namespace?: string;
  readonly name?: string;
  readonly labelSelector?: LabelSelector;
}

export interface FieldRequirement {
  readonly key: 'provider' | 'region' | 'zone';
  readonly operator: 'In' | 'NotIn';
  readonly values?: readonly string[];
}

export interface ClusterAffinity {
  readonly clusterNames?: readonly string[];
  readonly exclude?: readonly string[];
  readonly labelSelector?: LabelSelector;
  readonly fieldSelector?: { readonly matchExpressions?: readonly FieldRequirement[] };
}

export interface NamedAffinity extends ClusterAffinity {
  readonly affinityName: string;
}

export interface AffinityTerm extends NamedAffinity {
  readonly overflowAffinities?: readonly NamedAffinity[];
}

export interface SpreadConstraint {
  readonly spreadByField?: 'cluster' | 'region' | 'zone' | 'provider';
  readonly spreadByLabel?: string;
  readonly minGroups?: number;
  readonly maxGroups?: number;
}

export interface StaticWeight {
  readonly targetCluster: ClusterAffinity;
  readonly weight: number;
}

export interface ReplicaScheduling {
  readonly replicaSchedulingType?: 'Duplicated' | 'Divided';
  readonly replicaDivisionPreference?: 'Weighted' | 'Aggregated';
  readonly weightPreference?: {
    readonly staticWeightList?: readonly StaticWeight[];
    readonly dynamicWeight?: 'AvailableReplicas';
  };
}

/** A policy's `spec.placement`, without defaults. The scheduler decides what an absent field means. */
export interface Placement {
  /** Do not read `clusterAffinity` or `clusterAffinities` directly. `affinityTermsOf` combines them. */
  readonly clusterAffinity?: ClusterAffinity;
  readonly clusterAffinities?: readonly AffinityTerm[];
  readonly clusterTolerations?: readonly Toleration[];
  readonly spreadConstraints?: readonly SpreadConstraint[];
  readonly replicaScheduling?: ReplicaScheduling;
  readonly workloadAffinity?: {
    readonly affinity?: { readonly groupByLabelKey: string };
    readonly antiAffinity?: { readonly groupByLabelKey: string };
  };
}

export type ConflictResolution = 'Abort' | 'Overwrite';

export interface PropagationSpec {
  readonly resourceSelectors: readonly ResourceSelector[];
  readonly placement: Placement;
  readonly priority: number;
  readonly conflictResolution: ConflictResolution;
  readonly propagateDeps: boolean;
  readonly preserveResourcesOnDeletion: boolean;
  readonly dependentOverrides?: readonly string[];
  readonly schedulerName?: string;
  readonly activationPreference?: 'Lazy';
  readonly suspension?: {
    readonly dispatching?: boolean;
    readonly dispatchingOnClusters?: { readonly clusterNames?: readonly string[] };
  };
  readonly failover?: Failover;
  readonly schedulePriority?: { readonly priorityClassSource: 'KubePriorityClass'; readonly priorityClassName: string };
}

/** A reference to a policy. Without a namespace, it refers to the cluster-scoped kind. */
export interface PolicyRef {
  readonly namespace?: string;
  readonly name: string;
}

/** A PropagationPolicy or ClusterPropagationPolicy. */
export interface PropagationPolicy extends PolicyRef {
  readonly spec: PropagationSpec;
  readonly location: SourceLocation;
}

export function describePolicy({ namespace, name }: PolicyRef, kind = 'PropagationPolicy'): string {
  return namespace === undefined ? `Cluster${kind} ${name}` : `${kind} ${namespace}/${name}`;
}
