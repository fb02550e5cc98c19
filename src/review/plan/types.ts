import type { Diagnostic } from '../../api/diagnostics.js';
import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { RolloutSummary } from '../../status/features/rollouts.js';

/**
 * One entry of a plan. It is about `resource` or, if that is absent, about whole clusters. `reason` is a stable code,
 * and later versions may add codes.
 */
export interface PlanItem {
  readonly resource?: ResourceRef;
  readonly clusters: readonly string[];
  readonly reason: string;
  readonly message: string;
}

export interface Risk extends PlanItem {
  /** The deletion goes ahead only after a DeletionApproval is merged. */
  readonly needsApproval?: boolean;
}

export interface PlanWait extends PlanItem {
  readonly gate: string;
}

/** How much of a resource a cluster has: a replica count, `true` for a kind without replicas, or `null` for nothing. */
export type ReplicasOnCluster = number | true | null;

export interface PlannedMove {
  readonly clusters: readonly string[];
  readonly from: ReplicasOnCluster;
  readonly to: ReplicasOnCluster;
  /** A gate holds this move back for now. */
  readonly held?: boolean;
}

export interface PlacementChange {
  readonly resource: ResourceRef;
  readonly moves: readonly PlannedMove[];
}

/** One change to a manifest, and all the clusters on which it is the same. */
export interface ManifestDiff {
  readonly resource: ResourceRef;
  readonly action: 'create' | 'update';
  readonly clusters: readonly string[];
  /** A gate holds this change back for now. */
  readonly held?: boolean;
  /** Each line starts with `+`, `-` or a space. A hunk starts with `@@` and the YAML path of its first change. */
  readonly lines: readonly string[];
}

export interface PlanEffects {
  readonly risks: readonly Risk[];
  /** The workloads that roll for gitmada.io/restart-on-change. */
  readonly restarts: readonly PlanItem[];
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
  /**
   * True if only the hub can check the cause of the refusal, such as a missing commit signature or decryption key. The
   * plan then cannot tell whether the proposed change fixes it.
   */
  readonly onlyHubKnows: boolean;
}

/**
 * The JSON that `gitmada plan` prints: what merging a source would do. Scripts read it, so fields must not change. It
 * holds no Secret's value.
 */
export interface Plan extends PlanEffects {
  /** False if the source has errors, so that the hub would refuse all of it. */
  readonly accepted: boolean;
  readonly refusal?: BranchRefusal;
  readonly changed: boolean;
  readonly rollouts: readonly RolloutSummary[];
  /** The effects and waits that the hub would have even without this change. */
  readonly anyway: PlanEffects;
  readonly unevaluated: readonly PlanItem[];
  /** Every Work that the next decision creates, updates or deletes, whether or not this change causes it. */
  readonly works: readonly PlannedWork[];
}

export interface PlannedWork {
  readonly resource: ResourceRef;
  readonly clusters: readonly string[];
  readonly action: 'create' | 'update' | 'delete';
  /**
   * The new Work's git blob id. Left out for a Secret, because someone could test guesses of its value against the
   * hash.
   */
  readonly work?: string;
}
