import type { SourceLocation } from '../diagnostics.js';
import type { Manifest, ResourceKey, ResourceRef } from '../kubernetes/identity.js';
import type { EncryptedFile } from '../protocol/secrets.js';
import type { Hook } from './chart.js';
import type { Cluster, ResourceList } from './cluster.js';
import type { ClusterTaintPolicy } from './failover.js';
import type { OverridePolicy } from './override.js';
import type { ClusterAffinity, PropagationPolicy } from './policy.js';
import type { CronScaler, Rollout } from './rollout.js';
import type { LuaRule } from './rules.js';

/** One way in which a template is written. */
export interface Variant {
  /** With its namespace filled in and the fields that a server sets removed. Never mutated. */
  readonly manifest: Manifest;
  /** Of the manifest alone, so that moving it to another file changes nothing. */
  readonly digest: string;
  readonly location: SourceLocation;
  /** The clusters that it is for. Absent means all. */
  readonly targetCluster?: ClusterAffinity;
  /** On the record of a Chart's revision: its hooks. Those that are Jobs are no templates, and run only when due. */
  readonly hooks?: readonly Hook[];
}

/** A kustomization or a folder, and the clusters that its objects are for. */
export interface SourceRoot {
  readonly path: string;
  readonly targetCluster?: ClusterAffinity;
  readonly location: SourceLocation;
}

/** An ordinary Kubernetes object, to be placed. The first variant is the one that is claimed and scheduled. */
export interface Template {
  readonly key: ResourceKey;
  readonly variants: readonly [Variant, ...Variant[]];
  /** It needs no policy: each variant goes to the clusters that it is written for. */
  readonly direct?: boolean;
  /** For a Job that the hub has fired: its CronJob. No file holds such a template. */
  readonly firedBy?: Template;
}

export interface FleetSettings {
  /** A decision that deletes more than `percent` of a cluster's resources, and at least `minimum`, needs approval. */
  readonly deletionBudget: { readonly percent: number; readonly minimum: number };
  /** The repository of the work, status and heartbeat refs. Absent means the source's own. */
  readonly stateRepo?: string;
  /** Absent means the default for the git host. */
  readonly pushesPerMinute?: number;
  /** How long the run of a removed Job is remembered. Absent means 30 days. */
  readonly rememberJobsMs?: number;
  /** How many resources may be evicted in a minute. Absent means 30. */
  readonly evictionsPerMinute?: number;
  /** How long replicas wait for their replacement to be healthy. Absent means 10 minutes. */
  readonly moveGraceMs?: number;
  /** Absent means every kustomization that no other includes. */
  readonly sources?: readonly SourceRoot[];
  /** Absent if the source has no Fleet. */
  readonly location?: SourceLocation;
}

export const DEFAULT_FLEET_SETTINGS: FleetSettings = { deletionBudget: { percent: 25, minimum: 10 } };

/** Grants the deletions that are pending when the hub first sees it. */
export interface DeletionApproval {
  readonly name: string;
  readonly spec: {
    /** These resources, on every cluster. */
    readonly resources?: readonly ResourceRef[];
    /** Everything pending on these clusters. */
    readonly clusters?: readonly string[];
    /** For named clusters that have left: leave their objects running, unmanaged. */
    readonly keepWorkloads?: boolean;
    /** For named clusters that have left: do not wait for their agents. */
    readonly forget?: boolean;
  };
  readonly location: SourceLocation;
}

export interface WorkloadRebalancer {
  readonly name: string;
  readonly workloads: readonly ResourceRef[];
  /** Of its name, annotations and workloads. It acts once for each digest. */
  readonly digest: string;
  readonly location: SourceLocation;
}

/** A FederatedResourceQuota. Its assignments are among the templates too, as one ResourceQuota. */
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

/** Everything that one commit declares, validated. Each list is sorted by identity, never by file. */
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
  /** Each located at the line of its `luaScript`. */
  readonly rules: readonly (LuaRule & { readonly location: SourceLocation })[];
  readonly templates: ReadonlyMap<ResourceKey, Template>;
  /** Objects that are written as hooks which are never applied. A cluster that has one from before keeps it. */
  readonly skippedHooks?: ReadonlySet<ResourceKey>;
  /** Charts, as `namespace/name`, that cannot be rendered for now. While there are any, a missing template has not been removed. */
  readonly unavailableCharts?: ReadonlySet<string>;
  /** The SOPS files that the tokens in its Secrets come from. */
  readonly encrypted?: readonly EncryptedFile[];
}
