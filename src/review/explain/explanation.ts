import type { Diagnostic, SourceLocation } from '../../api/diagnostics.js';
import type { ResourceRef } from '../../api/kubernetes/identity.js';
import type { Health } from '../../api/protocol/report.js';
import type { Strategy } from '../../scheduler/divide.js';
import type { ShareStatus } from '../../status/features/jobs.js';
import type { RolloutSummary } from '../../status/features/rollouts.js';

/** Clusters about which the same thing is true. `reason` is a stable code, from an open set. */
export interface ClusterReason {
  readonly clusters: readonly string[];
  readonly reason: string;
  readonly message: string;
}

export interface PolicyVerdict extends Partial<SourceLocation> {
  /** Such as `PropagationPolicy shop/web`. */
  readonly policy: string;
  /** `NearMiss`: it would select the resource but for one detail. `Kept`: an earlier claim that still stands. */
  readonly verdict: 'Won' | 'Kept' | 'Lost' | 'NearMiss';
  readonly message: string;
}

export interface ClusterVerdict extends ClusterReason {
  readonly placed: boolean;
  /** On each of these clusters. */
  readonly replicas?: number;
}

export interface DivisionRow {
  readonly clusters: readonly string[];
  /** All figures are for each one of these clusters. */
  readonly weight?: number;
  /** Its share by weight, before rounding. */
  readonly exact?: number;
  /** How many more replicas fit, by its latest report. */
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
  /** Its index in `overrideRules`. */
  readonly rule: number;
  /** What it touches, without values, such as `replace /spec/replicas`. */
  readonly edits: readonly string[];
  readonly clusters: readonly string[];
}

export interface ReportGroup {
  readonly clusters: readonly string[];
  readonly applied: boolean;
  readonly health: Health;
  readonly message?: string;
}

export interface GateWait extends ClusterReason {
  readonly gate: string;
}

/** Why a resource is where it is. Plain JSON, with no manifest in it. */
export interface Explanation {
  readonly resource: ResourceRef;
  /** Where its template is written. Absent once it has left the source. */
  readonly location?: SourceLocation;
  /** The source commit that the hub decided from. */
  readonly commit?: string;
  readonly summary: string;
  readonly notes: readonly string[];
  /** The one in force first. */
  readonly policies: readonly PolicyVerdict[];
  /** Each cluster of the fleet is in exactly one. */
  readonly clusters: readonly ClusterVerdict[];
  readonly division?: DivisionExplanation;
  /** In the order in which they apply. */
  readonly overrides: readonly OverrideUse[];
  readonly job?: { readonly outcome?: string; readonly completions: number; readonly shares: readonly ShareStatus[] };
  readonly reports: readonly ReportGroup[];
  readonly waits: readonly GateWait[];
  readonly rollouts: readonly RolloutSummary[];
  readonly diagnostics: readonly Diagnostic[];
}
