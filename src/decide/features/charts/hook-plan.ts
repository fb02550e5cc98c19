// A Chart with Helm hooks has a "record": a ConfigMap that is placed and released like the Chart's other resources. The
// record that a cluster has been given says which install or upgrade that cluster is going through, and so which hooks
// it runs. Hooks therefore follow the policy, suspension and Rollouts, and their state survives the loss of the ledger.
import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Wait } from '../../../api/ledger/ledger.js';

/** One step of an install or upgrade. A step ends when its objects are applied, or when its Job has succeeded. */
export interface HookStep {
  /** Completes the sentence "... waits for". */
  readonly description: string;
  /** The step's objects. Absent for the step that holds all of the Chart's resources that are not hooks. */
  readonly keys?: readonly ResourceKey[];
  readonly job?: {
    readonly succeeded: ClusterSet;
    readonly failures: readonly Pick<Wait, 'clusters' | 'message'>[];
  };
}

/** Clusters that are going through the same install or upgrade, and its steps in order. */
export interface HookSequence {
  readonly clusters: ClusterSet;
  readonly steps: readonly HookStep[];
  /** The sequence belongs to an older revision of the Chart, which a Rollout keeps these clusters on. */
  readonly isOlderRevision: boolean;
}

export interface HookPlan {
  /** The Chart, as `namespace/name`. */
  readonly chart: string;
  /** The key of the Chart's record. */
  readonly record: ResourceKey;
  /** The clusters for which the Chart has hooks. */
  readonly clusters: ClusterSet;
  readonly sequences: readonly HookSequence[];
}
