import type { SourceLocation } from '../diagnostics.js';
import type { Manifest, ResourceKey, ResourceRef } from '../kubernetes/identity.js';
import type { EncryptedFile } from '../protocol/secrets.js';
import type { ChartRelease, Hook } from './chart.js';
import type { Builds, ChartHold } from './builds.js';
import type { Cluster, ResourceList } from './cluster.js';
import type { ClusterTaintPolicy } from './taint-policy.js';
import type { Notifier } from './notifier.js';
import type { OverridePolicy } from './override.js';
import type { ClusterAffinity, PolicyRef, PropagationPolicy, PropagationSpec } from './policy.js';
import type { CronScaler, Rollout } from './rollout.js';
import type { LuaRule } from './rules.js';

/**
 * One version of a template's manifest. A template has several when Kustomize overlays or Helm values differ by
 * cluster.
 */
export interface Variant {
  /**
   * The manifest, with its namespace filled in and server-set fields removed. Never mutate it: caches are keyed by this
   * object.
   */
  readonly manifest: Manifest;
  /** A digest of the manifest without its location, so that moving the manifest to another file is no change. */
  readonly digest: string;
  readonly location: SourceLocation;
  /** The kustomization file whose build gave this variant, if any. See `unitOf`. */
  readonly kustomization?: string;
  /** The clusters that this variant is for. Absent means all. */
  readonly targetCluster?: ClusterAffinity;
  /**
   * Set only on the ConfigMap that records a Chart's revision: the chart's hooks. Hooks that are Jobs are not in
   * `Source.templates`, because they run only on an install or upgrade.
   */
  readonly hooks?: readonly Hook[];
  /** The variant comes from a chart's `crds/`. As with Helm, it gives way to any other definition of the object. */
  readonly isInCrds?: boolean;
  /** Set on a delete hook, whose Chart and policy may be gone: what stands in for the policy. */
  readonly claim?: { readonly policy: PolicyRef; readonly spec: PropagationSpec };
}

/** A kustomization or a folder, and the clusters that its objects are for. */
export interface SourceRoot {
  readonly path: string;
  readonly targetCluster?: ClusterAffinity;
  readonly location: SourceLocation;
}

/**
 * A Kubernetes object to be placed on clusters: Karmada's "resource template". Policies and the scheduler look only at
 * the first variant.
 */
export interface Template {
  readonly key: ResourceKey;
  readonly variants: readonly [Variant, ...Variant[]];
  /**
   * Several Charts, or a Chart and a file, define the object, so its variants may be for the same clusters. Each of
   * those users is scheduled under its own policy.
   */
  readonly isShared?: boolean;
  /** The template needs no policy: each variant goes straight to the clusters of its `targetCluster`. */
  readonly direct?: boolean;
  /**
   * Set on a Job that the hub created when a CronJob annotated `gitmada.io/cron: Fleet` was due. The value is that
   * CronJob. Such a Job is in no source file.
   */
  readonly firedBy?: Template;
}

/** One definition of a Chart, as far as ordering needs it. */
export interface ChartOrder {
  /** As `namespace/name`. */
  readonly chart: string;
  /** The value of `gitmada.io/depends-on`. */
  readonly dependsOn?: string;
  readonly targetCluster?: ClusterAffinity;
  readonly location: SourceLocation;
}

export interface FleetSettings {
  /** A decision that deletes more than `percent` of a cluster's resources, and at least `minimum`, needs approval. */
  readonly deletionBudget: { readonly percent: number; readonly minimum: number };
  /** The repository of the work, status and heartbeat refs. Absent means the repository that holds the source. */
  readonly stateRepo?: string;
  /** The public URL of the hub's gateway, which replaces `stateRepo`. */
  readonly gateway?: string;
  /** How many pushes a minute each repository can take. Absent means the default for the git host. */
  readonly pushesPerMinute?: number;
  /** How long the run of a removed Job is remembered. Absent means forever. */
  readonly rememberJobsMs?: number;
  /** How many resources may be evicted in a minute. Absent means 30. */
  readonly evictionsPerMinute?: number;
  /**
   * How long old replicas keep running while their replacements become healthy on another cluster. Absent means 10
   * minutes.
   */
  readonly moveGraceMs?: number;
  /** The folders and kustomizations to build. Absent means every kustomization that no other includes. */
  readonly sources?: readonly SourceRoot[];
  /** Absent if the source has no Fleet. */
  readonly location?: SourceLocation;
}

export const DEFAULT_FLEET_SETTINGS: FleetSettings = { deletionBudget: { percent: 25, minimum: 10 } };

/** An approval works once. It covers the deletions that are waiting when the hub first reads it. */
export interface DeletionApproval {
  readonly name: string;
  readonly spec: {
    /** Approves deleting these resources, on every cluster. */
    readonly resources?: readonly ResourceRef[];
    /** Approves every deletion that is waiting on these clusters. */
    readonly clusters?: readonly string[];
    /** For those of `clusters` that were removed from the source: orphan their objects instead of deleting them. */
    readonly keepWorkloads?: boolean;
    /**
     * For those of `clusters` that were removed from the source: drop them without waiting for their agents to confirm.
     */
    readonly forget?: boolean;
  };
  readonly location: SourceLocation;
}

export interface WorkloadRebalancer {
  readonly name: string;
  readonly workloads: readonly ResourceRef[];
  /** A digest of the rebalancer's name, annotations and workloads. The hub reschedules once for each new digest. */
  readonly digest: string;
  readonly location: SourceLocation;
}

/** A FederatedResourceQuota. The loader also adds a ResourceQuota template, with one variant for each assignment. */
export interface FederatedQuota {
  readonly namespace: string;
  readonly name: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
  readonly overall: ResourceList;
  readonly assignments: readonly {
    readonly clusterName: string;
    readonly hard: ResourceList;
    readonly location: SourceLocation;
  }[];
  readonly location: SourceLocation;
}

/**
 * Everything that one source commit declares, validated. Each list is sorted by object identity, so that moving an
 * object to another file changes no decision.
 */
export interface Source {
  readonly fleet: FleetSettings;
  readonly clusters: readonly Cluster[];
  readonly policies: readonly PropagationPolicy[];
  readonly overrides: readonly OverridePolicy[];
  readonly quotas: readonly FederatedQuota[];
  readonly rollouts: readonly Rollout[];
  readonly taintPolicies: readonly ClusterTaintPolicy[];
  readonly scalers: readonly CronScaler[];
  readonly approvals: readonly DeletionApproval[];
  readonly rebalancers: readonly WorkloadRebalancer[];
  readonly notifiers: readonly Notifier[];
  /** The Lua rules. Each `location` is the line of the rule's `luaScript` field. */
  readonly rules: readonly (LuaRule & { readonly location: SourceLocation })[];
  readonly templates: ReadonlyMap<ResourceKey, Template>;
  /** One for each render of a Chart. Absent if there is none. */
  readonly releases?: readonly ChartRelease[];
  /** Absent if the source has no Chart. */
  readonly chartOrder?: readonly ChartOrder[];
  /**
   * Objects that are annotated as hooks for events that gitmada never runs, such as `pre-delete`. They are not applied,
   * but a cluster that already has one keeps it.
   */
  readonly skippedHooks?: ReadonlySet<ResourceKey>;
  /**
   * The Charts, as `namespace/name`, that cannot be rendered at the moment, such as when a chart repository is down.
   * Their objects are missing from `templates`. So while this set is not empty, a missing template must not be treated
   * as removed, or running objects would be deleted.
   */
  readonly unavailableCharts?: ReadonlySet<string>;
  /** The `${cluster.…}` variables that Charts fill into their values. Absent if there is none. */
  readonly chartVariables?: readonly string[];
  readonly chartHolds?: readonly ChartHold[];
  /** By `namespace/name`: a digest of each Chart and its values, whatever those render for today's clusters. */
  readonly chartBases?: ReadonlyMap<string, string>;
  /** What Helm and Kustomize made of this source, for the ledger to store. */
  readonly builds?: Builds;
  /**
   * The SOPS files of the source. Secrets in `templates` hold placeholder tokens, and these files hold the ciphertext
   * of each token.
   */
  readonly encrypted?: readonly EncryptedFile[];
}
