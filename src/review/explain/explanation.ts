import type { Diagnostic, SourceLocation } from '../../api/diagnostics.js';
import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { Health } from '../../api/protocol/report.js';
import type { Strategy } from '../../scheduler/divide.js';
import type { ShareStatus } from '../../status/features/jobs.js';
import type { RolloutSummary } from '../../status/features/rollouts.js';
import type { ClusterState } from '../../status/objects/cluster-states.js';

/** One reason, and the clusters to which it applies. `reason` is a stable code, and later versions may add codes. */
export interface ClusterReason {
  readonly clusters: readonly string[];
  readonly reason: string;
  readonly message: string;
}

export interface PolicyVerdict extends Partial<SourceLocation> {
  /** Such as `PropagationPolicy shop/web`. */
  readonly policy: string;
  /**
   * `NearMiss`: the policy would select the resource but for one detail. `Kept`: the policy claimed the resource
   * earlier, and that version of it is still in force.
   */
  readonly verdict: 'Won' | 'Kept' | 'Lost' | 'NearMiss';
  readonly message: string;
}

export interface ClusterVerdict extends ClusterReason {
  readonly placed: boolean;
  /** The replicas on each one of these clusters. */
  readonly replicas?: number;
}

export interface DivisionRow {
  readonly clusters: readonly string[];
  /** The cluster's static weight. This and the figures below are for each one of the clusters, not their total. */
  readonly weight?: number;
  /** The cluster's share of the replicas by weight, before rounding. */
  readonly exact?: number;
  /** How many more replicas fit in the cluster, going by its latest report. */
  readonly room?: number;
  readonly replicas: number;
}

export interface DivisionExplanation {
  readonly strategy: Strategy;
  readonly replicas: number;
  readonly message: string;
  readonly rows: readonly DivisionRow[];
}

export interface OverrideUse extends SourceLocation {
  readonly policy: string;
  /** The rule's index in the policy's `overrideRules`. */
  readonly rule: number;
  /** The fields that the rule changes, without their values: `replace /spec/replicas`. */
  readonly edits: readonly string[];
  readonly clusters: readonly string[];
}

export interface ReportGroup extends Pick<ClusterState, 'state' | 'reason' | 'impact' | 'ready' | 'wanted'> {
  readonly clusters: readonly string[];
  readonly applied: boolean;
  readonly health: Health;
  readonly message?: string;
}

export interface GateWait extends ClusterReason {
  readonly gate: string;
}

/** The JSON that `gitmada explain` prints. Scripts read it, so fields must not change. It holds no manifest. */
export interface Explanation {
  readonly resource: ResourceRef;
  /** The file and line of the resource. Absent once it has left the source. */
  readonly location?: SourceLocation;
  /** The source commit that the hub decided from. */
  readonly commit?: string;
  readonly summary: string;
  readonly notes: readonly string[];
  /** The policies that select the resource or nearly do, with the one in force first. */
  readonly policies: readonly PolicyVerdict[];
  /** Every cluster of the fleet appears in exactly one entry. */
  readonly clusters: readonly ClusterVerdict[];
  readonly division?: DivisionExplanation;
  /** The override rules that change the resource, in the order in which they apply. */
  readonly overrides: readonly OverrideUse[];
  readonly job?: { readonly outcome?: string; readonly completions: number; readonly shares: readonly ShareStatus[] };
  readonly reports: readonly ReportGroup[];
  readonly waits: readonly GateWait[];
  readonly rollouts: readonly RolloutSummary[];
  readonly diagnostics: readonly Diagnostic[];
}
