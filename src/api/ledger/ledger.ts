import type { Diagnostic } from '../diagnostics.js';
import { type ResourceKey, type ResourceRef, keyOf } from '../kubernetes/identity.js';
import type { ClusterAccess } from '../protocol/cluster-access.js';
import type { HeartbeatSettings } from '../protocol/heartbeat-period.js';
import type { OrderEntry } from '../protocol/order.js';
import type { Seals } from '../protocol/secrets.js';
import type { LedgerPosition, WorkFile, WorkId } from '../protocol/work.js';
import type { ResourceList } from '../source/cluster.js';
import type { Eviction, ReplicaMove, TimedTaint } from '../source/failover.js';
import type { PolicyRef, PropagationSpec } from '../source/policy.js';
import type { LuaRule } from '../source/rules.js';
import type { ClusterSet } from './cluster-set.js';
import type { FormerRepo, RepoMove } from './repo-move.js';
import type { SkippedPeriod } from './skipped-time.js';

export type Liveness = 'NeverReported' | 'Reporting' | 'Silent';

/** A cluster that has a work branch. */
export interface Member extends ClusterAccess, HeartbeatSettings {
  readonly name: string;
  readonly membershipId: string;
  /**
   * The sequence number of the decision that began this membership. A report whose agent has accepted only earlier
   * decisions does not count for this membership.
   */
  readonly since: number;
  readonly liveness: Liveness;
  /** The cluster has not reported yet, but has been given Works, which its agent may already be running. */
  readonly hadWorks?: boolean;
  /** While the cluster is silent: its last heartbeat commit. */
  readonly lastHeartbeat?: string;
  /**
   * While the cluster is silent: the serial number of its last heartbeat. With it, a restarted hub can tell an old
   * heartbeat that was pushed again from a new one.
   */
  readonly lastSerial?: number;
  /** While a cluster of the gateway is silent: when its last heartbeat came, if the hub that marked it had had one. */
  readonly lastHeardAt?: number;
  /** While a cluster of the gateway is silent: when the hub found it so. */
  readonly silentSince?: number;
  /**
   * For a cluster with its own state repository: the sequence number of the decision since which its Works have held no
   * unencrypted Secret. The history of its work branch from before then may hold one, so the hub drops that history.
   */
  readonly sealedSince?: number;
  /** For a cluster of the gateway: `Fleet.spec.gateway`, which its agent falls back on if its own address fails. */
  readonly gatewayUrl?: string;
  readonly move?: RepoMove;
  readonly movedFrom?: FormerRepo;
  readonly taints?: readonly TimedTaint[];
  /**
   * Set once the Cluster has been removed from the source. The member is then left out of scheduling and status, and
   * stays in the ledger only until its workloads have been deleted or orphaned.
   */
  readonly leaving?: { readonly approved?: boolean; readonly keepWorkloads?: boolean; readonly emptied?: boolean };
}

/** Clusters that each get the same number of replicas. For a kind without replicas, the count is absent. */
export interface Assignment {
  readonly clusters: ClusterSet;
  readonly replicas?: number;
}

export interface Group extends Assignment {
  /** The object's name in these clusters, if it differs from the template's, as it does for a Job's later shares. */
  readonly name?: string;
}

/** The Work that placement wants some clusters to have. `work` is absent if rendering has failed. */
export interface TargetGroup extends Group {
  readonly work?: WorkId;
}

/** The Work that some clusters' work branches hold. */
export interface ReleasedGroup extends Group {
  readonly work: WorkFile;
  /** The Work is marked as suspended, so the agent neither applies nor repairs it. */
  readonly suspended?: boolean;
}

export type ScheduleReason = 'Success' | 'NoClusterFit' | 'Unschedulable' | 'SchedulerError';

/** The scheduler's latest result for a resource, which is also its starting point for the next decision. */
export interface Schedule {
  readonly reason: ScheduleReason;
  readonly message?: string;
  readonly assignments: readonly Assignment[];
  /** The total number of replicas that was asked for. `request` holds the resources that each replica needs. */
  readonly replicas?: number;
  readonly request?: ResourceList;
  /** The term of `clusterAffinities` in use. */
  readonly affinityName?: string;
  /** A digest of the scheduler's inputs. While it stays the same, the assignments are not computed again. */
  readonly basis?: string;
  /** A rebalance was asked for and has not succeeded yet. */
  readonly rebalance?: boolean;
}

/** The policy that governs a resource, as it was when it last took effect. */
export interface Claim {
  readonly policy: PolicyRef;
  readonly spec: PropagationSpec;
}

/** Why some clusters do not have their target yet. */
export interface Wait {
  readonly clusters: ClusterSet;
  /** The name of a gate, or of a step of placement. The set is open: `waitReasons` in decide/pipeline.ts lists it. */
  readonly gate: string;
  /** A stable code, which is unique within the gate. */
  readonly reason: string;
  readonly message: string;
  /** When the wait began, in milliseconds since 1970, if its gate keeps track of that. */
  readonly since?: number;
}

export interface OrderGroup extends OrderEntry {
  readonly clusters: ClusterSet;
}

/** How a resource takes part in the order, on each cluster where it does. It may outlast the resource's binding. */
export interface OrderRecord {
  readonly key: ResourceKey;
  readonly groups: readonly OrderGroup[];
}

/** Clusters whose Work was removed by the decision with this sequence. */
export interface Vacated {
  readonly clusters: ClusterSet;
  readonly sequence: number;
}

/** One cluster's permission to delete an object that holds data, and create it again from this very Work. */
export interface RecreateGrant {
  readonly cluster: string;
  readonly work: WorkId;
  /** The object that may be deleted. Absent if the approval came before the agent had reported one. */
  readonly uid?: string;
  /** The sequence of the decision that took the approval. */
  readonly sequence: number;
}

/**
 * Everything that has been decided about one resource. A binding lasts as long as its template or any of its Works
 * does.
 */
export interface Binding {
  readonly resource: ResourceRef;
  /** The template has left the source. */
  readonly removed?: boolean;
  /**
   * A digest of the template. Changes to a policy with `activationPreference: Lazy` take effect only when the template
   * changes, which the hub detects by this digest.
   */
  readonly template?: string;
  /**
   * The resource is placed without a policy. It is a Namespace, or a ResourceQuota made from a FederatedResourceQuota.
   */
  readonly everywhere?: boolean;
  /** For a Job: the id of its run. */
  readonly run?: string;
  /** For a Job that the hub created on a CronJob's schedule: the key of that CronJob. */
  readonly firedBy?: ResourceKey;
  /** For a CronJob: the clusters in which it may still be firing, because they have not confirmed its removal. */
  readonly vacated?: readonly Vacated[];
  readonly claim?: Claim;
  readonly schedule?: Schedule;
  /** The resources that need this one as a dependency, and the clusters on which they do. */
  readonly requiredBy?: readonly { readonly resource: ResourceRef; readonly clusters: ClusterSet }[];
  readonly evictions?: readonly Eviction[];
  /** With application failover: the clusters in which the workload is unhealthy, and since when. */
  readonly unhealthy?: readonly { readonly clusters: ClusterSet; readonly since: number }[];
  readonly move?: ReplicaMove;
  readonly target: readonly TargetGroup[];
  readonly released: readonly ReleasedGroup[];
  readonly waits: readonly Wait[];
  /** The clusters on which the deletion is approved, but is still held by another gate. */
  readonly granted?: ClusterSet;
  readonly recreateGrants?: readonly RecreateGrant[];
  /** Set if several Charts, or a Chart and a file, define the resource. The fields above then sum these up. */
  readonly users?: readonly BindingUser[];
}

/** How one of the definitions of a shared resource was placed. */
export interface BindingUser extends Pick<Binding, 'template' | 'claim' | 'schedule' | 'evictions' | 'unhealthy'> {
  /** The Chart's `namespace/name`, or '' for a file. */
  readonly name: string;
}

/** The source commit that a decision was made from. */
export interface SourcePin {
  readonly commit: string;
  /**
   * The git tree of the source folder. The ledger's own tree includes it, so it survives a force-push of the source
   * branch.
   */
  readonly tree: string;
}

/**
 * A cluster that has left the fleet, but whose work, status and heartbeat refs may still have to be deleted. Its state
 * repository is recorded here, because the source may no longer name it.
 */
export interface FormerMember {
  readonly name: string;
  readonly stateRepo: string;
  readonly since: number;
}

/**
 * What a hub needs in order to notice that its clock differs from the one that wrote the ledger. Times are in
 * milliseconds.
 */
export interface LedgerClock {
  /** The time of the last decision, by the clock that made it. */
  readonly at: number;
  /**
   * By how much the clock went backwards, for each recent time that it did, oldest first. An entry is removed if a
   * later jump forward undoes it.
   */
  readonly setBacks?: readonly number[];
  /** When the clock was last set back, by the clock that was behind. */
  readonly setBackAt?: number;
  /** When the hub last made a decision only to record that its clock has run on without a jump. */
  readonly checkedAt?: number;
  /**
   * The last time that the clock jumped forward by an implausible amount. The jump did not count as elapsed time for
   * timers such as tolerations.
   */
  readonly leap?: Required<SkippedPeriod>;
  /** When the hub last looked for expired records of removed Jobs, under the Fleet's `rememberJobsFor`. */
  readonly sweptAt?: number;
}

/**
 * Everything that the hub has decided and that is still in force. The features add their own fields, such as `runs` and
 * `rollouts`, each in the file that also says how the field is stored. decide/sections.ts lists all of them.
 */
export interface Ledger extends LedgerPosition {
  readonly fleetId: string;
  readonly source?: SourcePin;
  /** Set while the newest commit of the source branch cannot be used. */
  readonly refused?: { readonly commit?: string; readonly diagnostics: readonly Diagnostic[] };
  /** The Lua rules that are sent to every agent. */
  readonly rules?: readonly LuaRule[];
  readonly clock?: LedgerClock;
  /**
   * Digests of the DeletionApprovals and WorkloadRebalancers that the hub has seen, so that none acts a second time.
   */
  readonly spent: ReadonlySet<string>;
  /** Former members whose refs may still exist. `decide` cannot see refs, so the hub fills this in afterwards. */
  readonly departures?: readonly FormerMember[];
  readonly members: ReadonlyMap<string, Member>;
  readonly bindings: ReadonlyMap<ResourceKey, Binding>;
  /** The sealed Works that clusters get in place of the Works of Secrets. The hub sets this after `decide`. */
  readonly seals?: Seals;
  /** What the agents are told about depends-on and sync waves. Absent if the fleet uses neither. */
  readonly ordering?: ReadonlyMap<ResourceKey, OrderRecord>;
}

/** The key by which work branches and reports refer to a group's object. */
export function objectKeyOf({ resource }: Pick<Binding, 'resource'>, { name }: Pick<Group, 'name'>): ResourceKey {
  return keyOf(name === undefined ? resource : { ...resource, name });
}
