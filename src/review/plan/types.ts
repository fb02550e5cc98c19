import type { Diagnostic } from '../../api/diagnostics.js';
import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { RolloutSummary } from '../../status/features/rollouts.js';

/** Something true of a resource, or else of whole clusters. `reason` is a stable code, from an open set. */
export interface PlanItem {
  readonly resource?: ResourceRef;
  readonly clusters: readonly string[];
  readonly reason: string;
  readonly message: string;
}

export interface Risk extends PlanItem {
  /** It takes a DeletionApproval to go ahead. */
  readonly needsApproval?: boolean;
}

export interface PlanWait extends PlanItem {
  readonly gate: string;
}

/** A cluster's part: its replicas, `true` for a kind that has none, or `null` if the resource is not there. */
export type ReplicasOnCluster = number | true | null;

export interface ReplicaMove {
  readonly clusters: readonly string[];
  readonly from: ReplicasOnCluster;
  readonly to: ReplicasOnCluster;
  /** A gate keeps it back for now. */
  readonly held?: boolean;
}

export interface PlacementChange {
  readonly resource: ResourceRef;
  readonly moves: readonly ReplicaMove[];
}

/** One change to a manifest, and all the clusters on which it is the same. */
export interface ManifestDiff {
  readonly resource: ResourceRef;
  readonly action: 'create' | 'update';
  readonly clusters: readonly string[];
  /** A gate keeps it back for now. */
  readonly held?: boolean;
  /** Each starts with `+`, `-`, a space, or `@@` and the path of what follows. */
  readonly lines: readonly string[];
}

export interface PlanEffects {
  readonly risks: readonly Risk[];
  /** Changes to the fleet itself, such as a join. */
  readonly fleet: readonly PlanItem[];
  readonly placements: readonly PlacementChange[];
  readonly waits: readonly PlanWait[];
  readonly diffs: readonly ManifestDiff[];
  readonly diagnostics: readonly Diagnostic[];
}

/** The hub is refusing the source branch, and stays on an older commit. */
export interface BranchRefusal {
  readonly branch: string;
  /** Absent if the hub found no such branch. */
  readonly commit?: string;
  readonly diagnostics: readonly Diagnostic[];
  /** The cause is one that a plan cannot check, such as a signature or a key, so no plan can tell that it is fixed. */
  readonly onlyHubKnows: boolean;
}

/** What merging a source would do. Plain JSON, free of Secrets' values. */
export interface Plan extends PlanEffects {
  /** False if the hub would refuse the source whole. */
  readonly accepted: boolean;
  readonly refusal?: BranchRefusal;
  readonly changed: boolean;
  readonly rollouts: readonly RolloutSummary[];
  /** What the hub would do, or is waiting on, without this change. */
  readonly anyway: PlanEffects;
  readonly unevaluated: readonly PlanItem[];
  /** What the work branches gain, replace or lose in the next decision, whatever the cause. */
  readonly works: readonly WorkChange[];
}

export interface WorkChange {
  readonly resource: ResourceRef;
  readonly clusters: readonly string[];
  readonly action: 'create' | 'update' | 'delete';
  /** The new Work's blob id. A Secret's is left out, since guesses at its value could be checked against it. */
  readonly work?: string;
}
