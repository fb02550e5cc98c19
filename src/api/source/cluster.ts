import type { SourceLocation } from '../diagnostics.js';

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: 'NoSchedule' | 'NoExecute';
  readonly timeAdded?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: 'Exists' | 'Equal';
  readonly value?: string;
  readonly effect?: 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';
  readonly tolerationSeconds?: number;
}

/** Resource name to quantity, such as `{cpu: '500m', pods: '110'}`. */
export type ResourceList = Readonly<Record<string, string>>;

export interface ApiEnablement {
  readonly groupVersion: string;
  readonly resources: readonly { readonly name: string; readonly kind: string }[];
}

export interface Condition {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason?: string;
  readonly message?: string;
}

/** Karmada's Cluster status, as an agent reports it. */
export interface ClusterStatus {
  readonly kubernetesVersion?: string;
  readonly conditions?: readonly Condition[];
  readonly apiEnablements?: readonly ApiEnablement[];
  readonly nodeSummary?: { readonly totalNum?: number; readonly readyNum?: number };
  readonly resourceSummary?: {
    readonly allocatable?: ResourceList;
    readonly allocated?: ResourceList;
    readonly allocating?: ResourceList;
  };
}

export interface ClusterSpec {
  readonly syncMode?: 'Pull' | 'Push';
  readonly id?: string;
  readonly provider?: string;
  readonly region?: string;
  /** Includes the deprecated `spec.zone`, which the schema folds into this list. */
  readonly zones?: readonly string[];
  readonly taints?: readonly Taint[];
}

/** A Cluster as the source declares it. */
export interface Cluster {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  readonly spec: ClusterSpec;
  /** A status written in the source file. Only `render` and `validate` use it; the hub uses the agent's report. */
  readonly status?: ClusterStatus;
  readonly location: SourceLocation;
}

export function tolerates({ effect, key, operator, value }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === 'Exists' || (value ?? '') === (taint.value ?? '');
}
